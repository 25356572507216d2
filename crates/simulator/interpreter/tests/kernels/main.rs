//! Compiled kernels, run on a processor with no driver and no runtime around it.

/// Makes two tests of each function of a [`builds::Build`]: one with a few builds, and a long one with all.
macro_rules! for_builds {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[gpureel_test_needs::needs(rocm)]
            #[test]
            fn some_builds() {
                for build in crate::builds::some() { super::$test(&build.announced()); }
            }

            #[gpureel_test_needs::needs(rocm)]
            #[test]
            #[ignore = "long"]
            fn all_builds() {
                for build in crate::builds::all() { super::$test(&build.announced()); }
            }
        }
    )*};
}

mod arithmetic;
mod behaviour;
mod builds;
mod device;
mod disassembly;
mod matrix;
mod progress;
mod setup;
mod stops;
