//! Calls of the runtime, as they are planned, simulated and judged.

mod defects;
mod stand_in;

use serde_json::{Value, json};

use crate::sandbox::{Outcome, RESULTS, Sandbox, list, project};

/// A test `t` with this transfer on GPU 0, and then `rest`.
pub fn call(keys: &str, rest: &str) -> String {
    format!("[[test]]\nname = 't'\n{rest}\n[[test.transfers]]\nexe = 'G0'\n{}\n", keys.replace("; ", "\n"))
}

pub fn causes(sandbox: &Sandbox) -> Vec<String> {
    list(&sandbox.results()["causes"]).iter().map(|cause| cause["title"].as_str().unwrap().to_owned()).collect()
}

/// The shipped file `runtime/FILE.toml` on a simulated MI300X that has this fault.
fn with_fault(sandbox: &Sandbox, file: &str, fault: &str, flags: &str) -> Outcome {
    sandbox.write("new.toml", format!("like = 'mi300x'\nsimulate.fault = [{fault}]"));
    let path = project(&format!("scenarios/runtime/{file}.toml"));
    sandbox.run(&format!("run '{}' --simulate new.toml {flags}", path.display()))
}

const SMALL_COPIES: &str = "{ calls = ['copy'], to_size = '1K', factor = 0.5 }";

#[test]
fn slower_calls_are_one_finding_that_names_their_kind_and_sizes() {
    let sandbox = Sandbox::new();
    for (fault, title) in [
        (SMALL_COPIES, "Blocking copies up to 1K: twice as slow as the reference, in all 24 transfers"),
        (
            "{ calls = ['copy_async'], link = 'C0->G0', from_size = '128K', to_size = '1M', factor = 0.8 }",
            "Asynchronous copies to the GPU, over 64K and up to 1M: 20% slower than the reference, in all 12 transfers",
        ),
    ] {
        sandbox.write("old.toml", "like = 'mi300x'\nsimulate.noise = 0");
        sandbox.write("new.toml", format!("like = 'mi300x'\nsimulate.noise = 0\nsimulate.fault = [{fault}]"));
        let path = project("scenarios/runtime/copies.toml");
        sandbox.run(&format!("run '{}' --simulate new.toml --against simulate=old.toml", path.display())).exits(1);
        assert_eq!(causes(&sandbox), [title]);
    }
    // Both sides are drawn, by size.
    let page = sandbox.read("reports/latest/report.html");
    assert!(
        page.contains("pinned[call=copy_async,way=upload], in us")
            && page.contains("128K: 12.93 us (fastest tenth); limit")
    );
    assert!(page.contains("reference 10.34 us"));
}

#[test]
fn a_baseline_a_history_and_bisect_see_the_same_loss() {
    let (sandbox, only) = (Sandbox::new(), "--filter '*/pinned[*'");
    with_fault(&sandbox, "copies", "", &format!("{only} --repeat 5 --history h.db --allow first_run")).exits(0);
    sandbox.run(&format!("baseline save {RESULTS} --to base.json")).exits(0);
    for reference in ["--baseline base.json", "--history h.db"] {
        with_fault(&sandbox, "copies", "", &format!("{only} {reference}")).exits(0);
        with_fault(&sandbox, "copies", SMALL_COPIES, &format!("{only} {reference}")).exits(1);
        let title = "Blocking copies between host and GPU with pinned or GPU memory, up to 1K: slow in all 10 cases";
        assert_eq!(causes(&sandbox), [title]);
    }
    for build in ["a", "b"] {
        sandbox.write(&format!("{build}.toml"), "like = 'mi300x'");
    }
    let (path, builds) =
        (project("scenarios/runtime/copies.toml"), "simulate=a.toml simulate=b.toml simulate=new.toml");
    sandbox.run(&format!("bisect '{}' {only} --builds {builds}", path.display())).exits(1);
    let found: Value = serde_json::from_str(&sandbox.read("reports/bisect/bisect.json")).unwrap();
    assert_eq!(found["changes"][0]["last_good"], "simulate=b.toml");
}

#[test]
fn a_slow_tail_fails_only_what_judges_the_tail() {
    let sandbox = Sandbox::with_scenario(&call(
        "call = 'copy_async'; src = 'C0'; dst = 'G0'",
        "size = '4K'\nsweep.of = ['median', 'p99']\nexpect = { statistic = '{{ of }}', latency_max = '20 us' }",
    ));
    sandbox.record();
    sandbox.write("old.toml", sandbox.read("m.toml"));
    for (factor, flags) in [(0.2, ""), (0.6, "--baseline base.json"), (0.6, "--against simulate=old.toml")] {
        sandbox.machine(&format!("fault = [{{ calls = ['copy_async'], every_sample = 40, factor = {factor} }}]"));
        sandbox.simulate(flags).exits(1);
        assert_eq!(sandbox.exceptions(), ["fail s/t[of=p99]"]);
    }
    // A stored median is no reference for a tail.
    sandbox.machine("").write("s.toml", sandbox.read("s.toml").replace("'{{ of }}'", "'p99'"));
    sandbox.simulate("--baseline base.json").exits(1).says("the figure was the typical sample, is the slow tail");
}

#[test]
fn a_share_sees_a_cliff_without_a_reference() {
    let check = "[[test.check]]\nname = 'c'\nby = ['size']\nrelative_to = \"call == 'copy_async'\"\n";
    let test = call(
        "call = '{{ call }}'; src = 'C0'; dst = 'G0'",
        "sweep = { call = ['copy', 'copy_async'], size = ['4K', '4M'] }\nsize = '{{ size }}'",
    );
    let sandbox = Sandbox::with_scenario(&format!("{test}{check}min_share = '25%'\ntarget_share = '80%'"));
    let slow = |factor| format!("fault = [{{ calls = ['copy'], from_size = '1M', factor = {factor} }}]");
    sandbox.simulate("").exits(0).says("PASSED (SIMULATED): 6 pass\n");
    sandbox.machine(&slow(0.5)).simulate("").exits(0).says("1 below target").says("its target_share is 80%");
    sandbox.simulate("--deny below_target").exits(1);
    let outcome = sandbox.machine(&slow(0.1)).simulate("").exits(1);
    outcome.says("in s/t[call=copy,size=4M] is 10% of the speed of").says("its min_share is 25%");
    assert_eq!(sandbox.exceptions(), ["fail s/t/c[size=4M]"]);
    assert!((sandbox.case("s/t/c[size=4M]")["value"].as_f64().unwrap() - 0.1).abs() < 1e-9);
    sandbox.run(&format!("judge {RESULTS} --out again")).exits(1);
    sandbox.simulate("--filter 's/t/c[size=4M]'").exits(1);

    let of_group = format!("{test}{}min_share = '25%'", check.replace("'size'", "'call'"));
    sandbox.write("s.toml", of_group).simulate("").exits(2).says("`s/t/c[call=copy]` has nothing to be a share of");
    sandbox.write("s.toml", format!("{test}{check}")).simulate("").exits(2).says("no single rule");
}

#[test]
fn either_kind_of_floor_binds_a_call_of_any_size() {
    // A call takes 8 us, and its bytes move at 55 GB/s.
    for (limit, red) in [("min = 1", "4K"), ("latency_max = '50 us'", "4M")] {
        let rest = format!("sweep.size = ['4K', '4M']\nsize = '{{{{ size }}}}'\nexpect.{limit}");
        let sandbox = Sandbox::with_scenario(&call("call = 'copy'; src = 'C0'; dst = 'G0'", &rest));
        sandbox.simulate("").exits(1);
        assert_eq!(sandbox.exceptions(), [format!("fail s/t[size={red}]")]);
        assert!(sandbox.case("s/t[size=4K]")["transfers"][0]["latency_us"].is_f64());
        assert!(sandbox.case("s/t[size=4M]")["transfers"][0]["gb_per_s"].is_f64());
    }
}

#[test]
fn a_call_that_the_runtime_lacks_is_skipped_unless_the_reference_has_it() {
    let sandbox =
        Sandbox::with_scenario(&call("call = '{{ c }}'; src = 'C0'; dst = 'G0'", "sweep.c = ['copy', 'copy_batch']"));
    sandbox.write("old.toml", "gpus = 3").write("m.toml", "gpus = 3\nevery_gpu.lacks = ['batched_copy']");
    sandbox.simulate("").exits(0).says("the runtime lacks batched copies");
    assert_eq!(sandbox.exceptions(), ["skipped s/t[c=copy_batch]"]);
    sandbox.simulate("--against simulate=old.toml").exits(1).says("the reference has this case");
}

#[test]
fn a_leak_is_red_and_never_enters_a_baseline() {
    let sandbox = Sandbox::new();
    with_fault(&sandbox, "allocation", "{ calls = ['register'], kind = 'leak' }", "").exits(1);
    assert_eq!(causes(&sandbox), ["Registrations between host and GPU, over 1K: a leak in all 6 cases"]);
    sandbox.run(&format!("baseline save {RESULTS} --to base.json --force")).exits(1).says("memory leaked");
}

#[test]
fn calls_that_hang_are_given_up_and_the_others_still_run() {
    let rest = "sweep = { c = ['copy', 'copy_async'], n = [1, 2, 3, 4] }";
    let sandbox = Sandbox::with_scenario(&call("call = '{{ c }}'; src = 'C0'; dst = 'G0'", rest));
    sandbox.machine("fault = [{ calls = ['copy'], kind = 'hang' }]").simulate("--timeout 1s").exits(3);
    assert_eq!(sandbox.exceptions(), [1, 2, 3, 4].map(|n| format!("error s/t[c=copy,n={n}]")));
    assert!(sandbox.case("s/t[c=copy,n=4]")["reasons"].to_string().contains("not tried: calls like it timed out"));
}

#[test]
fn the_shipped_calls_take_under_three_minutes_and_stay_out_of_the_brief_tags() {
    let (sandbox, suite) = (Sandbox::new(), project("scenarios"));
    let plan =
        |flags: &str| sandbox.run(&format!("plan '{}' --machine mi300x --json {flags}", suite.display())).exits(0);
    assert!(plan("--tag runtime").json()["estimated_seconds"].as_f64().unwrap() < 180.0);
    for (flags, has_them) in [("", true), ("--tag full", true), ("--tag quick --tag health --tag burn-in", false)] {
        assert_eq!(plan(flags).ids().iter().any(|id| id.starts_with("runtime/")), has_them, "{flags}");
    }
    let bounded = plan("--tag runtime --set largest_copy=1M").json();
    let transfers = list(&bounded["runs"]).iter().flat_map(|run| list(&run["transfers"]));
    assert_eq!(transfers.map(|transfer| transfer["bytes"].as_u64().unwrap()).max(), Some(1 << 20));
}

#[test]
fn a_plan_shows_each_step_and_counts_every_buffer() {
    let steps =
        "steps = [{ call = 'fill_async' }, { call = 'copy_async', dst = 'G0' }, { call = 'copy_peer', dst = 'G1' }]";
    let sandbox =
        Sandbox::with_scenario(&call(&format!("src = 'C0'; threads = 2; offset = 3; {steps}"), "size = 1021"));
    let run = &sandbox.run("plan s.toml --machine m.toml --json").exits(0).json()["runs"][0];
    assert_eq!([&run["memory"], &run["transfers"][0]["dsts"]], [&json!(2 * 3 * 1024), &json!(["G1"])]);
    sandbox.run("plan s.toml --machine m.toml --cfg").exits(0).says("# s/t is a call");
    let outcome = sandbox.machine("fault = [{ link = 'G0->G1', kind = 'corrupt' }]").simulate("").exits(1);
    outcome.says("fill_async+copy_async+copy_peer C0->G0->G1 on G0 (offset 3, 2 threads)");
}

#[test]
fn a_call_that_cannot_be_made_is_refused_with_its_place() {
    let upload = |keys: &str| format!("call = 'copy_async'; src = 'C0'; dst = 'G0'; {keys}");
    let mistakes = [
        ("call = 'memcpy'; src = 'C0'; dst = 'G0'".to_owned(), "unknown call `memcpy`"),
        ("src = 'C0'; dst = 'G0'; threads = 2".to_owned(), "only a call takes `threads`"),
        ("call = 'copy'; dst = 'G0'".to_owned(), "`copy` needs a `src` and a `dst`"),
        ("call = 'copy'; src = 'C0'; dst = 'G0G1'".to_owned(), "only one destination"),
        ("call = 'copy'; src = 'C0'; dst = 'G7'".to_owned(), "there is no GPU 7"),
        ("call = 'fill'; dst = 'H0'".to_owned(), "`fill` needs a `dst` on a GPU"),
        ("call = 'kernel'; src = 'S0'; dst = 'G0'".to_owned(), "cannot reach storage"),
        ("call = 'prefetch'; src = 'G0'; dst = 'C0'".to_owned(), "managed memory to move"),
        ("call = 'allocate'; dst = 'G1'".to_owned(), "its own GPU's"),
        ("call = 'allocate'; dst = 'C0'; pool = true".to_owned(), "takes `pool`"),
        ("call = 'register'; src = 'H0'; host = 'registered'".to_owned(), "registered already"),
        ("call = 'copy'; src = 'G0'; dst = 'H0'; host = 'file'".to_owned(), "only be the source"),
        ("call = 'copy'; src = 'C0'; dst = 'G0'; graph = true".to_owned(), "a graph holds only"),
        ("call = 'copy'; src = 'C0'; dst = 'G0'; timed = 'return'".to_owned(), "needs an asynchronous call"),
        ("call = 'copy_batch'; src = 'C0'; dst = 'G0'; size = 3; subexecs = 4".to_owned(), "1 to 3 entries"),
        ("src = 'C0'; steps = []".to_owned(), "needs 1 to 64 steps"),
        ("src = 'C0'; steps = [{ call = 'fill_async' }]".to_owned(), "and no `src`"),
        ("src = 'C0'; dst = 'G0'; steps = [{ call = 'kernel', dst = 'G0' }]".to_owned(), "`dst` stands beside `steps`"),
        (
            "src = 'C0'; steps = [{ call = 'copy', dst = 'G0' }, { call = 'kernel', dst = 'G0' }]".to_owned(),
            "no stream orders it",
        ),
        (upload("size = 0"), "at least one byte"),
        (upload("host = 'fresh'"), "this call has none"),
        (upload("ipc = true"), "`ipc` needs `G` memory"),
        (upload("threads = 0"), "not a number of callers"),
        (upload("threads = 64; processes = 5"), "320 callers"),
        (upload("subexecs = 2"), "only `copy_batch` takes `subexecs`"),
        (upload("graph = 'yes'"), "neither true nor false"),
        (upload("rect = { width = 8 }"), "has no `height`"),
        (upload("rect = { width = 8, height = 2, dst_pitch = 4 }"), "less than the width"),
        (upload("rect = { width = '1G', height = '1T', depth = '1T' }"), "over the limit"),
        (upload("size = 16; rect = { width = 8, height = 2 }"), "`size` stands beside `rect`"),
        (upload("[[test.transfers]]; exe = 'G0'; src = 'G0'"), "shares its run with other work"),
    ];
    let sandbox = Sandbox::new();
    for (keys, message) in mistakes {
        sandbox
            .write("s.toml", call(&keys, ""))
            .run("plan s.toml --machine m.toml")
            .exits(2)
            .says(message)
            .says("s.toml:");
    }
    sandbox.write("s.toml", call(&upload(""), "sweep.threads = [1, 2]"));
    sandbox.run("plan s.toml --machine m.toml").exits(2).says("the axis `threads` is named like a key");
}
