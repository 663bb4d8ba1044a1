//! `fleet`

use crate::sandbox::{JUNIT, Outcome, Sandbox, fault, pairs, project};

const DRAIN: &str = "reports/latest/drain.txt";

/// Simulates the host `nNUMBER` into `hosts`, with these lines in its `[simulate]` table.
fn add_host(sandbox: &Sandbox, number: usize, hardware: &str, simulate: &str) {
    let machine = format!("name = 'n{number}'\ngpus = 4\n{hardware}\n[simulate]\nseed = {number}\n{simulate}");
    sandbox.write("m.toml", machine).simulate(&format!("--out hosts/n{number}"));
}

pub fn fleet_of(count: usize, noise: &str) -> Sandbox {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    (1..=count).for_each(|number| add_host(&sandbox, number, "software.rocm = '7.1'", &format!("noise = '{noise}'")));
    sandbox
}

fn not_passed(sandbox: &Sandbox) -> Vec<String> {
    sandbox
        .junit()
        .into_iter()
        .filter(|(_, state)| state != "passed")
        .map(|(name, state)| format!("{state} {name}"))
        .collect()
}

#[test]
fn the_one_slow_host_of_twelve_is_named_and_no_other() {
    let sandbox = fleet_of(12, "1%");
    sandbox.run("fleet hosts --hosts 12").exits(0).says("PASSED (SIMULATED): 12 pass");
    assert_eq!(sandbox.read(DRAIN), "");
    add_host(&sandbox, 7, "software.rocm = '7.0'", "noise = '1%'\nbandwidth.peer = 40.8");
    let outcome = sandbox.shell("tb-suite fleet hosts/*/results.json hosts/n1 --hosts 12").exits(1);
    outcome.says("FAIL  n7: it is 1").says("its rocm is 7.0, where most hosts have 7.1").says("1 fail, 11 pass");
    assert_eq!((&*sandbox.read(DRAIN), sandbox.junit().len()), ("n7\n", 12));
    assert_eq!(not_passed(&sandbox), ["failure n7"]);
    assert!(sandbox.read("reports/latest/report.html").lines().take(5).any(|line| line.contains("drain n7")));
    sandbox.run("fleet hosts --tolerance 20%").exits(0);
    add_host(&sandbox, 3, "", &format!("noise = '1%'\n{}", fault("G1->G2", "factor = 0.8")));
    sandbox
        .run("fleet hosts")
        .exits(1)
        .says("n3: it is more than 10% slower than the other hosts in 1 of 12 transfers, all on G1->G2");
    assert_eq!(sandbox.read(DRAIN), "n3\nn7\n");
}

#[test]
fn noise_alone_drains_nothing_and_does_not_hide_a_slow_host() {
    let sandbox = fleet_of(12, "5%");
    sandbox.run("fleet hosts").exits(0);
    assert!(sandbox.read(JUNIT).contains("but healthy hosts differ that much"));
    add_host(&sandbox, 7, "", "noise = '5%'\nbandwidth.peer = 40.8");
    sandbox.run("fleet hosts").exits(1);
    assert_eq!(sandbox.read(DRAIN), "n7\n");
}

#[test]
fn models_are_judged_apart_and_a_small_group_says_so() {
    let sandbox = fleet_of(3, "0%");
    (4..=5).for_each(|number| add_host(&sandbox, number, "cus = 104", "bandwidth.peer = 20"));
    sandbox.run("fleet hosts").exits(0).says("too small to compare: it has 2 hosts");
    assert_eq!(not_passed(&sandbox), ["skipped n4", "skipped n5"]);
    for expected in ["--hosts 5", "--host-list names"] {
        sandbox
            .write("names", "n1 n4")
            .run(&format!("fleet hosts {expected}"))
            .exits(3)
            .says("n4: it could not be judged");
        assert_eq!(sandbox.read(DRAIN), "");
        sandbox.run(&format!("fleet hosts {expected} --allow skipped")).exits(0);
    }
    sandbox.run("fleet hosts/n4 hosts/n5").exits(2).says("too small");
    add_host(&sandbox, 6, "cus = 104", "bandwidth.peer = 21");
    sandbox.run("fleet hosts").exits(0).says("6 pass");
}

#[test]
fn results_that_are_all_old_pass_nobody_and_drain_nobody() {
    let sandbox = fleet_of(3, "0%");
    for number in 1..=3 {
        sandbox
            .edit_json(&format!("hosts/n{number}/results.json"), |own| own["started"] = "2024-01-01T00:00:00Z".into());
    }
    sandbox.run("fleet hosts").exits(3).says("even the newest results are from 2024");
    assert!(sandbox.read(DRAIN).is_empty() && sandbox.read(JUNIT).contains("<error"));
    sandbox.run("fleet hosts --max-age 100y").exits(0);
}

#[test]
fn a_waiver_holds_down_to_its_floor() {
    let sandbox = fleet_of(4, "0%");
    sandbox.write("suite.toml", "[[waiver]]\nlink = 'G1->G2'\nmin = 30\nuntil = 2999-12-31\nreason = 'cable'");
    for (factor, code) in [(0.7, 0), (0.5, 1)] {
        add_host(&sandbox, 4, "", &fault("G1->G2", &format!("factor = {factor}")));
        sandbox.run("fleet hosts").exits(code);
    }
}

#[test]
fn absent_incomplete_red_and_partial_hosts_fail() {
    let sandbox = fleet_of(6, "0%");
    sandbox.run("fleet hosts --hosts 8").exits(1).says("2 hosts absent");
    assert_eq!((not_passed(&sandbox), sandbox.read(DRAIN)), (vec!["failure absent hosts".to_owned()], String::new()));
    sandbox.edit_json("hosts/n1/results.json", |results| results["complete"] = false.into());
    sandbox.edit_json("hosts/n4/results.json", |results| results["host"] = "n4.example.org".into());
    sandbox.edit_json("hosts/n2/results.json", |results| drop(results["runs"].as_array_mut().unwrap().pop()));
    add_host(&sandbox, 3, "", &fault("G0->G1", "kind = 'corrupt'"));
    sandbox.write("names", "\u{feff}# rack 1\r\nn1\r\nn2, n3\r\nn4\r\nN5\r\n\r\nn9\r\n");
    let outcome =
        sandbox.run("fleet hosts --host-list names").exits(1).says("n9: absent").says("n1: its results are incomplete");
    outcome.says("n2: it has no comparable figure for 1 transfer").says("n3: its own run is red: G0->G1: corrupt data");
    assert_eq!(sandbox.read(DRAIN), "n1\nn2\nn3\nn9\n");
    sandbox.write("names", "n1\nn[2-9]").run("fleet hosts --host-list names").exits(2).says("names:2:1");
}

#[test]
fn transfers_compare_between_hosts_only_if_they_would_against_a_baseline() {
    let sandbox = fleet_of(4, "0%");
    sandbox.edit_json("hosts/n2/results.json", |results| {
        results["runs"][0]["transfers"][0]["default_shape"] = true.into()
    });
    sandbox.run("fleet hosts").exits(1).says("n2: it has no comparable figure for 1 transfer");
    sandbox.run("compare hosts/n1/results.json hosts/n2/results.json").exits(1).says("is 8 (the default shape)");
}

#[test]
fn the_order_of_axes_and_transfers_does_not_matter_between_hosts() {
    let scenario = |axes, line| format!("[[test]]\nname = 't'\nsweep = {{ {axes} }}\ntransfers = '2 8 {line}'");
    let slow = fault("G0->G1", "factor = 0.5");
    let sandbox = Sandbox::with_scenario(&scenario("x = [1], y = [2]", "(G0->G0->G1) (G2->G2->G3)"));
    (1..=3).for_each(|number| add_host(&sandbox, number, "", &slow));
    add_host(sandbox.write("s.toml", scenario("y = [2], x = [1]", "(G2->G2->G3) (G0->G0->G1)")), 4, "", &slow);
    sandbox.run("fleet hosts").exits(0).says("4 pass");
}

#[test]
fn old_results_are_red_and_stay_out_of_the_median() {
    let sandbox = fleet_of(3, "0%");
    (4..=7).for_each(|number| add_host(&sandbox, number, "", "bandwidth.peer = 96"));
    for (number, day) in (1..=7).zip([31, 31, 24, 1, 1, 1, 1]) {
        let started = format!("2026-03-{day:02}T01:00:00Z");
        sandbox.edit_json(&format!("hosts/n{number}/results.json"), |results| results["started"] = started.into());
    }
    sandbox.run("fleet hosts").exits(1).says("n4: its results are 30 days older than the newest, which n2 measured");
    assert_eq!(sandbox.read(DRAIN), "n4\nn5\nn6\nn7\n");
    sandbox.run("fleet hosts/n1 hosts/n2 hosts/n3 --max-age 6d").exits(1).says("`--max-age` allows 6 days");
    assert_eq!(sandbox.read(DRAIN), "n3\n");
}

#[test]
fn an_unreadable_file_fails_its_own_host_and_the_others_are_judged() {
    let sandbox = fleet_of(4, "0%");
    add_host(&sandbox, 5, "", "bandwidth.peer = 24");
    let whole = sandbox.read("hosts/n1/results.json");
    sandbox.write("hosts/n1/results.json", &whole[..900]).write("hosts/n6/results.json", "");
    sandbox.write("hosts/n7/results.json", "{\"format\": 2, \"host\": 1}").write("stray.json", "[]");
    sandbox.shell("mkdir hosts/n8 hosts/n9; mkfifo hosts/n8/results.json; ln -s gone hosts/n9/results.json").exits(0);
    let outcome = sandbox.run("fleet hosts stray.json --hosts 10").exits(1).says("7 fail, 3 pass").says("format 2");
    outcome
        .says("n1: its results cannot be read: hosts/n1/results.json:1: this file ends too early")
        .says("FAIL  stray.json: its results");
    assert_eq!(sandbox.read(DRAIN), "n1\nn5\n");

    sandbox.shell("rm -r hosts/n[5789]; mv hosts/n2 hosts/job17").exits(0);
    sandbox.run("fleet hosts").exits(1).says("FAIL  hosts/n6/results.json: its results cannot be read");
    assert_eq!(sandbox.read(DRAIN), "n1\n");
    sandbox
        .write("names", "n1 n2 n3 n4 n6")
        .run("fleet hosts --host-list names")
        .exits(1)
        .says("n6: absent")
        .says("3 fail, 3 pass");
    assert_eq!(sandbox.read(DRAIN), "n1\nn6\n");
    sandbox.run("fleet hosts/n1 hosts/n6").exits(2).says("hosts/n1/results.json:1:");
    assert_eq!(sandbox.read(DRAIN), "");
}

#[test]
fn hosts_to_drain_are_spelled_as_the_host_list_spells_them() {
    let sandbox = fleet_of(3, "0%");
    for (number, name) in [(4, "n4.lab.example"), (5, "n5"), (7, "n7.lab.example")] {
        add_host(&sandbox, number, "", &fault("G0->G1", "kind = 'corrupt'"));
        sandbox.edit_json(&format!("hosts/n{number}/results.json"), |results| results["host"] = name.into());
    }
    sandbox.write("names", "n1 n2 n3 n4 N5 n6").run("fleet hosts --host-list names").exits(1);
    assert_eq!(sandbox.read(DRAIN), "N5\nn4\nn6\nn7\n");
    sandbox.write("names", "n4.lab.example n5.lab.example").run("fleet hosts --host-list names").exits(1);
    assert_eq!(sandbox.read(DRAIN), "n4.lab.example\nn5.lab.example\nn7.lab.example\n");
}

/// Copies the results of `n1` for more hosts. Each four are of a model of their own.
fn add_copies(sandbox: &Sandbox, numbers: impl Iterator<Item = usize>) {
    let first: serde_json::Value = serde_json::from_str(&sandbox.read("hosts/n1/results.json")).unwrap();
    for number in numbers {
        let mut results = first.clone();
        results["host"] = format!("n{number}").into();
        results["machine"]["cpu"] = format!("model {}", number / 4).into();
        sandbox.write(&format!("hosts/n{number}/results.json"), results.to_string());
    }
}

#[test]
fn the_log_is_short_whatever_the_number_of_hosts_and_names_the_host_in_each_line() {
    let sandbox = fleet_of(4, "1%");
    add_copies(&sandbox, 8..208);
    let count = |outcome: &Outcome| outcome.stdout.lines().count() + outcome.stderr.lines().count();
    let green = sandbox.run("fleet hosts").exits(0).says("the passing hosts nearest to the limit of 10%");
    assert!(count(&green) <= 40, "{}", green.stdout);

    add_host(&sandbox, 1, "", "bandwidth.peer = 24");
    add_copies(&sandbox, (8..208).step_by(4));
    add_host(&sandbox, 1, "", "bandwidth.peer = 12");
    let red = sandbox.run("fleet hosts --hosts 300").exits(1).says("42 more red hosts").says("and 31 more\n");
    assert!(count(&red) <= 100, "{}", red.stdout);
    let worst: Vec<&str> = red.stdout.split("\n\n").nth(1).unwrap().lines().collect();
    assert!(worst[0].starts_with("FAIL") && worst.iter().all(|line| line[6..].starts_with("n1: ")), "{worst:?}");
    sandbox.shell(worst.last().unwrap().split_once("on the host: ").unwrap().1).exits(0).says("12.00 GB/s");

    let verbose = sandbox.run("fleet hosts --verbose").exits(1).stdout;
    assert!((8..208).all(|number| verbose.contains(&format!(" n{number}: "))), "{verbose}");
}

#[test]
fn bad_input_leaves_no_green_report() {
    let sandbox = fleet_of(3, "0%");
    sandbox.write("twin.json", sandbox.read("hosts/n1/results.json").replace("gfx942", "gfx950"));
    for (words, message) in
        [("twin.json", "both of the host `n1`"), ("absent.json", "absent.json"), ("--tolerance 10", "percentage")]
    {
        sandbox.run("fleet hosts").exits(0);
        sandbox.run(&format!("fleet hosts {words}")).exits(2).says(message);
        assert_eq!(not_passed(&sandbox), ["error incomplete"]);
    }
}

#[test]
fn a_hosts_name_stays_one_word_of_text() {
    let sandbox = fleet_of(3, "0%");
    sandbox.edit_json("hosts/n1/results.json", |results| {
        (results["host"], results["complete"]) = ("<b>\nn2 $(touch hit)".into(), false.into());
    });
    sandbox.run("fleet hosts").exits(1);
    sandbox.shell(&format!("eval \"set -- $(cat {DRAIN})\"; [ $# = 1 ] && [ ! -e hit ]")).exits(0);
    assert!(
        ["report.html", "summary.md"]
            .iter()
            .all(|name| !sandbox.read(&format!("reports/latest/{name}")).contains("<b>\\n"))
    );
}

#[test]
#[ignore = "needs Slurm, and root"]
fn the_slurm_recipes_drain_the_node_with_a_slow_link() {
    let sandbox = Sandbox::new();
    let [slurm, recipes, suite] =
        ["tests/cluster/slurm", "docs/recipes", "scenarios"].map(|path| project(path).display().to_string());
    // Both nodes are this host, so each gets a simulated machine of its own name.
    let wrapper = format!(
        "#!/bin/sh\n[ \"$1\" = run ] && set -- \"$@\" --simulate \"$SLURMD_NODENAME.toml\"\nexec '{}' \"$@\"",
        env!("CARGO_BIN_EXE_tb-suite")
    );
    let script = format!(
        "chmod +x bin/tb-suite; export PATH=$PWD/bin:$PATH TB_SUITE_SCENARIOS='{suite}' TB_SUITE_REPORTS=health\n\
         sbatch --wait --nodes 2 '{recipes}/fleet.sbatch' '{suite}' --filter 'gpu/peers/all*'; echo \"fleet: $?\"\n\
         for node in n1 n2; do SLURMD_NODENAME=$node '{recipes}/health-check'; done\n\
         sinfo --noheader --Node --format '%N %E'"
    );
    sandbox.write("bin/tb-suite", wrapper).write("script", script).write("n1.toml", "like = 'mi300x'\nname = 'n1'");
    sandbox.write("n2.toml", format!("like = 'mi300x'\nname = 'n2'\n{}", fault("G2->G5", "factor = 0.6")));
    sandbox
        .shell(&format!("'{slurm}' bash script"))
        .exits(0)
        .says("fleet: 1\n")
        .says("n1 none\nn2 tb-suite: G2->G5: slow in");
    assert_eq!(sandbox.read("fleet-1/drain.txt"), "n2\n");
}
