//! Demangling and shortening, on names shaped like those of the common libraries.

use gpureel_analysis::names::{demangle, shorten};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use unicode_width::UnicodeWidthStr;

#[test]
fn cpp_and_rust_symbols_are_demangled() {
    assert_eq!(demangle("_Z5saxpyifPKfPf"), "saxpy(int, float, float const*, float*)");
    assert_eq!(demangle("_ZN4demo4stepILi8ELb1EEEvPf"), "void demo::step<8, true>(float*)");
    assert_eq!(demangle("_ZN4demo5saxpy17h0123456789abcdefE"), "demo::saxpy");
    assert_eq!(demangle("_RNvCs1234_4demo5saxpy"), "demo::saxpy");
}

#[test]
fn a_static_kernel_of_relocatable_code_loses_its_modules_prefix() {
    let symbol = "__nv_static_25__443fbf6c_8_clock_cu_main__Z14timedReductionPKfPfPl";
    assert_eq!(demangle(symbol), "timedReduction(float const*, float*, long*)");
    // The module's own name can hold `_Z`, and a variable's name is not mangled.
    assert_eq!(demangle("__nv_static_24__443fbf6c_7_a_Z1_cu_main__Z4stepv"), "step()");
    assert_eq!(demangle("__nv_static_25__443fbf6c_8_clock_cu_main_counter"), "counter");
    for malformed in ["__nv_static_99__short__Z4stepv", "__nv_static_x", "__nv_static_1_é_"] {
        assert_eq!(demangle(malformed), malformed);
    }
}

#[test]
fn anything_else_is_left_alone() {
    for name in ["", "f", "triton_poi_fused_add_0", "_Z", "_Z9short", "_Running"] {
        assert_eq!(demangle(name), name);
    }
}

#[test]
fn a_symbol_cannot_exhaust_the_stack_or_memory() {
    let deep = format!("_Z1f{}i", "P".repeat(100_000));
    let nested = format!("_Z1f{}i{}", "1aI".repeat(5000), "E".repeat(5000));
    // Each parameter is a pair of the one before, so the name doubles 34 times.
    let pairs = ('0'..='9').chain('A'..='X').map(|before| format!("S_IS{before}_S{before}_E"));
    let doubling = format!("_Z1f1pIiiE{}", String::from_iter(pairs));
    for symbol in [deep, nested, doubling] {
        assert_eq!(demangle(&symbol), symbol);
    }
}

#[test]
fn a_functor_outlasts_everything_around_it() {
    let name = "void at::native::vectorized_elementwise_kernel<4, at::native::ShiftFunctor<c10::Half>, \
        std::array<char*, 3ul> >(int, at::native::ShiftFunctor<c10::Half>, std::array<char*, 3ul>)";
    assert_eq!(
        [200, 56, 53, 45, 30].map(|width| shorten(name, width)),
        [
            "vectorized_elementwise_kernel<4, ShiftFunctor<Half>, array<char*, 3ul>>",
            "vectorized_elementwise_kernel<4, ShiftFunctor<Half>, …>",
            "vectorized_elementwise_kernel<4, ShiftFunctor<…>, …>",
            "vectorized_elementwise_kernel<ShiftFunctor>",
            "vectorized_e…nel<ShiftFunctor>",
        ]
    );
}

#[test]
fn a_lambda_is_known_by_its_function_and_its_element_type() {
    let lambda = "at::native::(anonymous namespace)::blend_kernel_cuda(at::TensorIteratorBase&)::{lambda()#1}::\
        operator()() const::{lambda()#4}::operator()() const::{lambda(c10::BFloat16, c10::BFloat16)#1}";
    let name = format!(
        "void at::native::elementwise_kernel<128, 4, void at::native::gpu_kernel_impl_nocast<{lambda}>\
        (at::TensorIteratorBase&, {lambda} const&)::{{lambda(int)#1}}>(int)"
    );
    assert_eq!(shorten(&name, 60), "elementwise_kernel<128, 4, blend_kernel_cuda<BFloat16>>");
}

#[test]
fn a_return_type_goes_however_it_is_written() {
    let name = "std::enable_if<!((1)>(2)), void>::type demo::solver::kernel<int, 7>(demo::Params<int>)";
    assert_eq!(shorten(name, 80), "demo::solver::kernel<int, 7>");
    assert_eq!(shorten(name, 22), "solver::kernel<int, 7>");
    assert_eq!(shorten("(anonymous namespace)::scale(float*)", 80), "scale");
    assert_eq!(shorten("a plain description", 80), "a plain description");
}

#[test]
fn numbers_go_from_the_right() {
    assert_eq!(shorten("void scan<float, 128, 4, true, false>(float*)", 22), "scan<float, 128, 4, …>");
}

#[test]
fn a_generated_name_keeps_its_tile_its_layout_and_its_end() {
    let name = "void cutlass::Kernel2<demo_90_tensorop_bf16_gemm_relu_256x128_64x3_tn_align8>(Params)";
    assert_eq!(shorten(name, 40), "demo_90_tensorop…256x128_64x3_tn_align8");
    assert_eq!(shorten("triton_red_fused_add_mean_mul_pow_rsqrt_view_17", 24), "triton_red_fused_ad…w_17");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_name_fits_any_width(name in name(), width in 0..50usize) {
        let short = shorten(&name, width);
        prop_assert!(short.width() <= width, "{short:?}");
    }
}

/// Mostly well nested, since that is what gets past the parser.
fn name() -> impl Strategy<Value = String> {
    let words = [
        "",
        " ",
        ",",
        "::",
        "a",
        "at",
        "void ",
        "名前",
        "❤\u{fe0f}",
        "_8x8_",
        "_tn_",
        "Kernel",
        "ReduceOp",
        "array",
        "a_rather_long_word",
        "{lambda(int)#1}",
        "{lambda#",
        "operator",
        "(anonymous namespace)",
        ">",
    ];
    prop::sample::select(words.to_vec()).prop_map(String::from).prop_recursive(5, 40, 5, |inner| {
        let brackets = prop::sample::select(vec![("", ""), ("f<", ">"), ("<", ">"), ("(", ")"), ("{", "}")]);
        (brackets, prop::collection::vec(inner, 0..5))
            .prop_map(|((open, close), parts)| format!("{open}{}{close}", parts.concat()))
    })
}

#[test]
fn deep_nesting_is_cut_without_being_parsed() {
    let name = format!("{}{}", "a<".repeat(100_000), ">".repeat(100_000));
    assert_eq!(shorten(&name, 11), "a<a<a<a<…>>");
}
