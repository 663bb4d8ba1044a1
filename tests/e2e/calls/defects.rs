//! The stand-in for HIP carries a defect of a kind that ROCm has had, and the shipped suite must find and name it.
//! `tests/standin/defect.h` says how one is written.

use super::causes;
use super::stand_in::UNHURRIED;
use crate::gpu::hip;
use crate::sandbox::{Outcome, Sandbox, project};

/// Only the cases that `filter` matches are run, to save time.
fn run_with(sandbox: &Sandbox, defect: &str, filter: &str, flags: &str) -> Outcome {
    let suite = project("scenarios/runtime");
    let command =
        format!("run '{}' --filter 'runtime/{filter}' {UNHURRIED} --option num_warmups=1 {flags}", suite.display());
    sandbox.set("STANDIN_DEFECT", defect).run(&command)
}

#[track_caller]
fn assert_named(sandbox: &Sandbox, defect: &str, title: &str) {
    let causes = causes(sandbox);
    assert!(causes.iter().any(|cause| cause.starts_with(title)), "{defect}: {causes:#?}");
}

#[test]
#[ignore = "needs the HIP headers"]
fn wrong_data_is_found_and_named() {
    let defects = [
        (
            "stale:pinned,upload,to=64",
            "copies/pinned[*size=??]",
            "Calls to the GPU",
            "in call 2, in G0: byte 0 still holds the old data",
        ),
        ("skip:peer", "copies/to a peer[*K]", "Peer copies", "in call 1, in G1: byte 0 still holds"),
        (
            "short:download,unaligned",
            "copies/unaligned*",
            "Asynchronous copies to the host of unaligned ranges",
            "still holds",
        ),
        (
            "overrun:fill,unaligned",
            "fill/range[*size=1K]",
            "Calls within a GPU of unaligned ranges",
            "byte 1 beyond its end was written",
        ),
        (
            "overrun:odd-pitch",
            "pitch/with the host[*rows=64]",
            "Calls between host and GPU with an odd pitch",
            "the padding after row 0",
        ),
        (
            "skip:pageable,threads,to=63",
            "concurrency/eight threads*size=?]",
            "Asynchronous copies to the GPU from several threads",
            "still holds",
        ),
        ("skip:imported", "concurrency/from*4K]", "Asynchronous copies with IPC handles", "still holds"),
        ("skip:untouched", "host-memory/new or*=4K]", "Asynchronous copies to the host with fresh memory", "holds"),
        (
            "early:download,after-kernel",
            "order/*back[*size=40]",
            "The test runtime/order/there, through a kernel, and back",
            "in C0 after step 3: byte 0 still holds",
        ),
        ("early:upload,after-fill", "order/a copy over*size=8]", "Calls between host and GPU", "in G0 after step 2"),
        (
            "early:local,after-kernel,first-launch",
            "order/a copy between*4K]",
            "Graphs",
            "in call 1, in G0 after step 2",
        ),
        ("wipe:graph,fill", "order/a kernel after*size=8]", "Graphs", "holds 0x00"),
        ("wipe:prefetch,to-host", "managed/*[*1M]", "Calls between host and GPU with managed memory", "in M0: byte"),
    ];
    for (defect, filter, title, evidence) in defects {
        let sandbox = hip();
        run_with(&sandbox, defect, filter, "--option num_iterations=3").exits(1).says(evidence);
        assert_named(&sandbox, defect, title);
        assert!(causes(&sandbox).iter().all(|cause| cause.contains("corrupt data")), "{defect}");
    }
}

#[test]
#[ignore = "needs the HIP headers"]
fn hangs_crashes_and_errors_are_found_and_named() {
    let defects = [
        ("hang:odd-pitch,file", "pitch/pageable*", "Asynchronous copies to the GPU with an odd pitch", "timed out"),
        ("crash:long", "batches/*upload*", "Batched copies to the GPU", "Memory access fault"),
        (
            "crash:processes",
            "concurrency/four processes[*48K]",
            "Blocking copies between host and GPU from several processes",
            "Memory access fault",
        ),
        ("error:pitched,managed", "pitch/into*", "Blocking copies within a GPU with a pitch", "hipMemcpy2D failed"),
        ("error:export", "allocation/with*", "Allocations within a GPU with IPC handles", "hipIpcGetMemHandle failed"),
        ("error:pool", "allocation/from*threads=1*", "Allocations within a GPU from a pool", "out of memory"),
    ];
    for (defect, filter, title, evidence) in defects {
        let (sandbox, timeout) = (hip(), if defect.starts_with("hang") { "8s" } else { "60s" });
        run_with(&sandbox, defect, filter, &format!("--option num_iterations=1 --timeout {timeout}"))
            .exits(3)
            .says(evidence);
        assert_named(&sandbox, defect, title);
    }
}

#[test]
#[ignore = "needs the HIP headers"]
fn a_leak_is_found_and_named() {
    let defects = [
        (
            "leak:export",
            "allocation/with*",
            "Allocations within a GPU with IPC handles",
            "each sample loses 1.0 MiB of G0's",
        ),
        (
            "leak:allocate,pinned",
            "allocation/allocate[*C0,size=1M]",
            "Allocations between host and GPU",
            "of the host's",
        ),
    ];
    for (defect, filter, title, evidence) in defects {
        let sandbox = hip();
        run_with(&sandbox, defect, filter, "--option num_iterations=10").exits(1).says(evidence).says("a leak in");
        assert_named(&sandbox, defect, title);
    }
}

#[test]
#[ignore = "needs the HIP headers"]
fn a_cliff_misses_its_target_and_leaves_the_host_green() {
    let defects = [
        ("slow=60:odd-pitch", "pitch/with the host/odd*copy_async,way=upload*"),
        ("slow=60:private", "host-memory/mapped file/share*64K]"),
        ("slow=60:fill,unaligned", "fill/range/unaligned*"),
        ("slow=60:kernel,after-prefetch", "managed/a kernel after a prefetch/share*"),
        ("block:async,from=1048576", "large/asynchronous/the caller*"),
    ];
    for (defect, check) in defects {
        let sandbox = hip();
        let outcome = run_with(sandbox.set("STANDIN_CALL_US", "2000"), defect, check, "--option num_iterations=3");
        outcome.exits(0).says("1 below target").says("of the speed of");
    }
}

#[test]
#[ignore = "needs the HIP headers"]
fn a_release_that_is_slower_in_some_calls_is_found_and_named() {
    let defects = [
        ("slow=4:blocking,to=1024", "copies/pinned[*size=?K]", "Blocking copies"),
        // A fresh worker shows it, since the upload is a part of the case.
        ("slow=4:download,after-upload", "order/there and back[timed=done,size=40]", "Sequences"),
        (
            "slow=4:processes",
            "concurrency/four processes[way=upload,size=48K]",
            "Blocking copies to the GPU from several processes",
        ),
        ("slow=9:register", "allocation/register[threads=1,size=4K]", "Registrations"),
    ];
    for (defect, filter, title) in defects {
        let sandbox = hip();
        let flags = "--option num_iterations=3 --against env:STANDIN_DEFECT --max-regression 50%";
        run_with(sandbox.set("STANDIN_CALL_US", "2000"), defect, filter, flags).exits(1);
        assert_named(&sandbox, defect, title);
    }
}
