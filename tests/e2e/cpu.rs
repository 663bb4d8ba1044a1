//! Real transfers on this host's CPUs. Nothing here asserts a speed that a healthy machine could miss.

use serde_json::json;

use crate::sandbox::{Sandbox, list, project};

#[test]
fn the_starter_suite_measures_and_an_impossible_floor_fails() {
    let sandbox = Sandbox::new();
    let run = |flags: &str| {
        sandbox.run(&format!(
            "run '{}' --cpu-only --option num_iterations=2 --option num_warmups=0 {flags}",
            project("scenarios").display()
        ))
    };
    run("--set host_floor=0.0001 --deny unchecked").exits(0).says("no GPU was found");
    let results = sandbox.results();
    assert!(
        list(&results["runs"]).iter().filter(|run| run["transfers"][0]["gb_per_s"].as_f64() > Some(0.0)).count() >= 5
    );
    assert_eq!((&results["simulated"], &results["complete"]), (&json!(false), &json!(true)));
    run("--set 'host_floor=900 TB/s' --filter '*64K*'").exits(1).says("under its min of 900000.00 GB/s");
}

#[test]
fn every_shape_verifies_at_odd_sizes_offsets_and_thread_counts() {
    let sandbox = Sandbox::with_scenario(
        "[[test]]\nname = 't'\ntransfers = '1 {{ threads }} ({{ route }})'\nsize = '{{ bytes }}'\n\
         options = { byte_offset = '{{ offset }}', block_bytes = 20, num_iterations = 2, num_warmups = 1, num_subiterations = 2, validate_source = true }\n\
         [test.sweep]\nbytes = [4, 1028, 300004]\noffset = [0, 4]\nthreads = [1, 3]\n\
         route = ['C0 C0 H0', 'H0 C0 N', 'N C0 C0C0', 'C0H0C0 C0 N', 'B0D0 C0 K0', 'C0C0C0C0C0C0C0C0 C0 H0H0H0H0H0H0H0H0']",
    );
    sandbox.run("run s.toml --cpu-only").exits(0).says("72 pass");
}

#[test]
fn chosen_contents_verify_too() {
    let sandbox = Sandbox::new();
    sandbox.write("s.cfg", "-3 (C0 C0 C0 2 9M) (C0C0 C0 C0 1 100K) (C0 C0 N 1 4004)");
    for option in ["fill_pattern=0a0b0c", "fill_pattern=80000000", "fill_compress=20,20,20,20,20", "always_validate=1"]
    {
        sandbox.run(&format!("run s.cfg --cpu-only --option num_iterations=2 --option {option}")).exits(0);
    }
    sandbox.run("run s.cfg --cpu-only --option fill_pattern=7FA00000").exits(2).says("NaN");
    sandbox.run("run s.cfg --cpu-only --no-verify --option num_iterations=1").exits(0).says("NOT verified");
}

#[test]
fn an_attempt_records_its_samples_its_shape_and_its_conditions() {
    let sandbox = Sandbox::with_scenario(
        "[[test]]\nname = 't'\nsize = '64K'\ntransfers = [{ each.n = [1, 2], src = 'C0', exe = 'C0', dst = 'C0' }]",
    );
    sandbox.run("run s.toml --cpu-only --repeat 2").exits(0);
    let (results, case) = (sandbox.results(), sandbox.case("s/t"));
    let cores = results["machine"]["numa_nodes"][0]["cores"].as_u64().unwrap();
    assert_eq!(
        (&case["transfers"][0]["subexecs"], &case["transfers"][0]["default_shape"]),
        (&json!((cores / 2).max(1)), &json!(true))
    );
    assert_eq!(list(&case["attempts"]).len(), 2);
    for attempt in list(&case["attempts"]) {
        assert!((10..=100).contains(&list(&attempt["wall_ms"]).len()));
        assert!(
            attempt["overlap"].is_number()
                && attempt["conditions"]["load"].is_number()
                && attempt["clocks"] == json!(["host", "host"])
        );
        let mut spans = list(&attempt["wall_ms"]).iter().zip(list(&attempt["samples_ms"][1]));
        assert!(spans.all(|(wall, own)| wall.as_f64().unwrap() * 1.000_001 >= own.as_f64().unwrap()));
    }
}

#[test]
fn a_stated_time_is_sampled_to_its_end_in_bounded_memory() {
    let sandbox = Sandbox::new();
    sandbox.write("s.cfg", "## tiny\n-1 (C0 C0 C0 1 4)");
    sandbox.run("run s.cfg --cpu-only --option num_iterations=-8").exits(0);
    let attempt = &sandbox.case("s/tiny")["attempts"][0];
    assert!(attempt["seconds"].as_f64() > Some(8.0));
    let stored = list(&attempt["wall_ms"]).len();
    assert!(stored < 1 << 20 && stored == list(&attempt["samples_ms"][0]).len());
}

#[test]
fn counts_honour_affinity_cgroups_and_gaps_in_the_numbering() {
    let sandbox = Sandbox::new();
    let node = |id: u32, cpus: &str| {
        let folder = format!("sys/devices/system/node/node{id}");
        sandbox
            .write(&format!("{folder}/cpulist"), cpus)
            .write(&format!("{folder}/meminfo"), format!("Node {id} MemTotal: 8000000 kB"));
    };
    node(0, "0-1023");
    node(3, "");
    let cpu = (0..1024).find(|cpu| rustix::thread::sched_getaffinity(None).unwrap().is_set(*cpu)).unwrap();
    sandbox
        .write("sys/fs/cgroup/memory.max", "1000000")
        .write("sys/fs/cgroup/memory/memory.limit_in_bytes", "1000000")
        .set("TB_SUITE_SYSFS", "sys");
    let machine = sandbox.shell(&format!("taskset -c {cpu} tb-suite machine --json --cpu-only")).exits(0).json();
    assert_eq!(machine["numa_nodes"], json!([{ "id": 0, "cores": 1, "memory": 1_000_000 }]));
    sandbox.write("s.cfg", "-1 (C0 C0 C0 1 1M)").run("run s.cfg --cpu-only").exits(3).says("NUMA node 0 has 976.6 KiB");
}

#[test]
#[ignore = "needs the NUMA system calls, which containers may forbid"]
fn placement_is_checked_and_accepted_where_there_are_several_nodes() {
    let sandbox = Sandbox::new();
    for id in [0, 999] {
        let folder = format!("sys/devices/system/node/node{id}");
        sandbox
            .write(&format!("{folder}/cpulist"), "0-1023")
            .write(&format!("{folder}/meminfo"), "MemTotal: 8000000 kB");
    }
    sandbox.write("s.cfg", "-1 (C0 C0 C0 1 4M)").set("TB_SUITE_SYSFS", "sys").run("run s.cfg --cpu-only").exits(0);
}

#[test]
fn the_time_out_allows_for_the_time_that_was_asked_for() {
    let sandbox = Sandbox::with_scenario("[[test]]\nname = 't'\ntransfers = '1 1 (C0->C0->C0)'\nsize = '1M'");
    sandbox.run("run s.toml --cpu-only --timeout 3s --option num_iterations=-3").exits(0);
    sandbox.machine("[[simulate.fault]]\nlink = 'C0->C0'\nkind = 'hang'");
    let flags = "--timeout 200ms --option num_iterations=-1 --option prewarm_msec=100";
    sandbox.simulate(flags).exits(3).says("timed out after 1s 300ms");
}

#[test]
fn a_source_that_the_run_before_filled_holds_what_is_expected() {
    let test = |name: &str, option: &str| {
        format!(
            "[[test]]\nname = '{name}'\ntransfers = '1 2 ({{{{ route }}}})'\nsize = '{{{{ bytes }}}}'\n\
             options = {{ num_iterations = 1, num_warmups = 1, validate_source = true{option} }}\n\
             [test.sweep]\nbytes = [40000, 8000, 39996]\n\
             route = ['C0 C0 N', 'C0 C0 C0C0', 'C0C0 C0 C0', 'N C0 C0C0', 'C0C0 C0 N', 'C0 C0 C0']\n"
        )
    };
    let tests = [test("before", ""), test("chosen", ", fill_compress = [100]"), test("after", "")];
    Sandbox::with_scenario(&tests.concat()).run("run s.toml --cpu-only").exits(0).says("54 pass");
}

#[test]
fn results_name_the_loops_and_a_baseline_of_older_ones_says_so() {
    let sandbox = Sandbox::new();
    sandbox.write("s.cfg", "## copy\n1 1 (C0->C0->C0)");
    let run = "run s.cfg --cpu-only --size 16K --option num_iterations=3";
    sandbox.run(&format!("{run} --repeat 3")).exits(0);
    let chosen = json!({ "streamed_stores": false, "lanes": 1, "prefetch_bytes": 0 });
    let mut results = sandbox.results();
    assert_eq!(results["runs"][0]["attempts"][0]["details"]["cpu_loops"], json!([[0, chosen]]));

    results["software"].as_object_mut().unwrap().remove("cpu loops").unwrap();
    sandbox.write("old.json", results.to_string());
    sandbox.run("baseline save old.json --to base.json").exits(0);
    let flags = "--baseline base.json --max-regression 99% --allow inconclusive";
    sandbox.run(&format!("{run} {flags}")).exits(0);
    assert!(sandbox.results()["notes"].to_string().contains("cpu loops"));
}
