//! Gives the shared library the name under which `scripts/install-c` installs it.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libtensorcmp.so.1");
        // Its threads outlive a call, so `dlclose` must leave their code in place.
        println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    }
}
