//! Tells the tests which instruction sets this host has, so that those of the others show as ignored.

fn main() {
    println!("cargo::rerun-if-changed=tests/host/build.rs");
    println!("cargo::rustc-check-cfg=cfg(host_has, values(\"avx2\", \"avx512\"))");
    #[cfg(target_arch = "x86_64")]
    for (name, is_present) in
        [("avx2", is_x86_feature_detected!("avx2")), ("avx512", is_x86_feature_detected!("avx512f"))]
    {
        if is_present {
            println!("cargo::rustc-cfg=host_has=\"{name}\"");
        }
    }
}
