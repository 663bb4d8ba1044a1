//! The baseline as a file: many writers, links, modes and failed writes.

use std::fs::{self, File};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::sandbox::{Outcome, RESULTS, Sandbox, list, pairs};

fn measured() -> Sandbox {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    sandbox.simulate("--repeat 5").exits(0);
    sandbox
}

fn save(sandbox: &Sandbox, to: &str) -> Outcome {
    sandbox.run(&format!("baseline save {RESULTS} --to {to}"))
}

fn hosts(sandbox: &Sandbox, file: &str) -> usize {
    list(&serde_json::from_str::<Value>(&sandbox.read(file)).unwrap()["entries"]).len()
}

#[test]
fn hosts_that_save_at_once_through_different_links_all_remain() {
    let sandbox = measured();
    for host in 0..64 {
        sandbox.write(&format!("{host}/results.json"), sandbox.read(RESULTS));
        sandbox.edit_json(&format!("{host}/results.json"), |results| results["host"] = json!(format!("n{host}")));
        symlink("../pool/base.json", sandbox.path(&format!("{host}/base.json"))).unwrap();
    }
    let start = |host| sandbox.start(&format!("baseline save {host}/results.json --to {host}/base.json"));
    for writer in (0..64).map(start).collect::<Vec<_>>() {
        Outcome::of(writer).exits(0);
    }
    assert_eq!(hosts(&sandbox, "pool/base.json"), 64);
    assert!(sandbox.path("0/base.json").is_symlink());
    assert_eq!(sandbox.path("pool").read_dir().unwrap().count(), 1);
}

#[test]
fn a_writer_that_cannot_get_the_lock_fails_and_writes_nothing() {
    let sandbox = measured();
    let holder = File::create(sandbox.path("base.json")).unwrap();
    holder.lock().unwrap();
    save(&sandbox, "base.json --wait 100ms").exits(3).says("stayed locked for 100ms");
    assert_eq!(sandbox.read("base.json"), "");
}

#[test]
fn rewriting_keeps_the_mode_and_the_owner() {
    let sandbox = measured();
    save(&sandbox, "base.json").exits(0);
    let path = sandbox.path("base.json");
    fs::set_permissions(&path, PermissionsExt::from_mode(0o640)).unwrap();
    // Only root can, and otherwise the file stays our own.
    std::os::unix::fs::chown(&path, Some(1234), Some(4321)).ok();
    let access = || path.metadata().map(|file| (file.mode() & 0o777, file.uid(), file.gid())).unwrap();
    let (before, inode) = (access(), path.metadata().unwrap().ino());
    save(&sandbox, "base.json").exits(0);
    assert_eq!(access(), before);
    assert_ne!(path.metadata().unwrap().ino(), inode);
}

#[test]
fn a_fifo_is_refused_and_a_failed_write_leaves_no_file_behind() {
    let sandbox = measured();
    sandbox.shell("mkdir pool && mkfifo fifo").exits(0);
    save(&sandbox, "fifo").exits(2).says("fifo is not a regular file");
    assert!(sandbox.path("fifo").metadata().unwrap().file_type().is_fifo());

    let on_a_full_disk = format!("ulimit -f 1; tb-suite baseline save {RESULTS} --to pool/base.json");
    sandbox.shell(&on_a_full_disk).exits(3).says("cannot write pool/base.json");
    assert_eq!(sandbox.path("pool").read_dir().unwrap().count(), 0);
    sandbox.write("pool/.base.json.new", "left by a killed writer");
    save(&sandbox, "pool/base.json").exits(0);
    assert_eq!(sandbox.path("pool").read_dir().unwrap().count(), 1);
}
