//! Gives the library the first name that cudarc asks for. Once it is loaded by path, the dynamic linker answers
//! that name with it, even where a real driver is installed.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libcuda.so");
    }
}
