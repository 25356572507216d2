//! Sets how the library is linked.

fn main() {
    // It leaves a thread and exit handlers behind, so a `dlclose` must not unmap it.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
