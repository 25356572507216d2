//! Gives the library the name under which it is installed.

fn main() {
    // It leaves threads behind, so a `dlclose` must not unmap it.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libgpureel.so.0,-z,nodelete");
}
