fn main() {
    // Dynamic symbols outlive `strip`, and a static program has none unless it asks.
    println!("cargo::rustc-link-arg-bins=-Wl,--export-dynamic-symbol=MPIR_*");
    println!("cargo::rerun-if-changed=build.rs");
}
