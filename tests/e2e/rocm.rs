//! Which ROCm is loaded, and what the results say of it.
#![cfg(not(feature = "link-hip"))]

use std::path::PathBuf;

use serde_json::Value;

use crate::gpu::{LIBRARIES, hip};
use crate::sandbox::Sandbox;

pub const PARTS: [(&str, &str); 4] = [
    ("hip library", "libamdhip64.so.7"),
    ("hsa library", "libhsa-runtime64.so.1"),
    ("hiprtc library", "libhiprtc.so.7"),
    ("comgr library", "libamd_comgr.so.3"),
];

/// Copies the stand-in ROCm to `root`, and returns the real path of its libraries.
pub fn install(sandbox: &Sandbox, root: &str) -> PathBuf {
    sandbox.shell(&format!("mkdir -p {root} && cp -a '{}'/. {root}", LIBRARIES.join("rocm").display())).exits(0);
    sandbox.path(root).join("lib").canonicalize().unwrap()
}

fn software(sandbox: &Sandbox, flags: &str) -> Value {
    sandbox.run(&format!("machine --json {flags}")).exits(0).json()["software"].clone()
}

#[test]
#[ignore = "needs the HIP headers"]
fn results_name_the_libraries_that_were_loaded() {
    let sandbox = hip();
    let folder = install(&sandbox, "b");
    sandbox.set("LD_LIBRARY_PATH", "").write("s.cfg", "1 1 (G0->G0->G1)");
    sandbox.run("run s.cfg --size 64K --option num_iterations=1 --rocm b").exits(0);
    for (part, file) in PARTS {
        assert_eq!(sandbox.results()["software"][part].as_str(), folder.join(file).to_str());
    }
}

#[test]
#[ignore = "needs the HIP headers"]
fn a_part_of_another_rocm_is_refused_under_the_flag_and_recorded_without_it() {
    let sandbox = hip();
    let (a, b) = (install(&sandbox, "a"), install(&sandbox, "b"));
    sandbox.set("ROCM_PATH", sandbox.path("b"));
    for (part, file) in &PARTS[1..] {
        sandbox.shell(&format!("rm -rf other && mkdir other && ln -s ../a/lib/{file} other")).exits(0);
        // We open hiprtc by its path, so only a preload can put another in its place.
        let (preload, search) = match *part {
            "hiprtc library" => (a.join(file), b.clone()),
            _ => (PathBuf::new(), sandbox.path("other")),
        };
        sandbox.set("LD_LIBRARY_PATH", search).set("LD_PRELOAD", preload);
        let refusal = sandbox.run("machine --rocm b").exits(3).says("two ROCm installations are mixed");
        refusal.says(&format!("{file} was loaded")).says("out of LD_LIBRARY_PATH");
        let recorded = software(&sandbox, "")[part].to_string();
        assert!(recorded.contains(a.join(file).to_str().unwrap()), "{recorded}");
    }
    // The same files by another way are no mixture, and neither is a part that the chosen one lacks.
    software(sandbox.set("LD_LIBRARY_PATH", &b), "--rocm b");
    sandbox.set("LD_LIBRARY_PATH", sandbox.path("other")).shell("rm b/lib/libamd_comgr.so.3").exits(0);
    assert_eq!(software(&sandbox, "--rocm b")["comgr library"].as_str(), a.join("libamd_comgr.so.3").to_str());
}

#[test]
#[ignore = "needs the HIP headers"]
fn libraries_are_found_in_the_folder_of_a_release() {
    let sandbox = hip();
    for release in ["7.9", "7.14"] {
        install(&sandbox, &format!("opt/core-{release}"));
        sandbox.write(&format!("opt/core-{release}/.info/version"), release);
    }
    sandbox.set("LD_LIBRARY_PATH", "");
    assert_eq!(software(&sandbox, "--rocm opt")["rocm"], "7.14");
    assert_eq!(software(&sandbox, "--rocm opt/core-7.9")["rocm"], "7.9");
    assert_eq!(software(sandbox.set("ROCM_PATH", "opt"), "")["rocm"], "7.14");

    // A broken release is never replaced by an older one.
    sandbox.write("opt/core-7.14/lib/libamdhip64.so.7", "").run("machine --rocm opt").exits(3).says("core-7.14");
    sandbox.shell("ln -s core-7.9 opt/core").exits(0);
    assert_eq!(software(&sandbox, "--rocm opt")["rocm"], "7.9");
}

#[test]
#[ignore = "needs the HIP headers"]
fn a_later_hip_is_opened_and_used_only_if_it_is_as_assumed() {
    let sandbox = hip();
    install(&sandbox, "next");
    sandbox.shell("cd next/lib && for own in libamdhip64 libhiprtc; do mv $own.so.7 $own.so.8; done").exits(0);
    sandbox.set("LD_LIBRARY_PATH", "").set("STANDIN_HIP_MAJOR", "8").write("s.cfg", "1 1 (G0->G0->G1)");
    let command = "run s.cfg --size 64K --option num_iterations=1 --rocm next";
    sandbox.run(command).exits(0).says("hip 8.");
    sandbox
        .set("STANDIN_FAULT", "renumbered")
        .run(command)
        .exits(3)
        .says("HIP 8 differs from HIP 7")
        .says("memoryClockRate");
}
