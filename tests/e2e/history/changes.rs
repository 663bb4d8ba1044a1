//! What `history report` finds, and what it must not.

use itertools::Itertools;
use serde_json::{Value, json};

use super::made_up::{MadeUp, PLAIN, started};
use super::{ONE, SUITE, sandbox};
use crate::sandbox::{fault, list};

const QUIET: MadeUp = MadeUp { noise: 0.002, ..PLAIN };

fn unless(is_struck: bool, factor: f64) -> f64 {
    if is_struck { factor } else { 1.0 }
}

#[track_caller]
fn only(changes: Vec<Value>) -> Value {
    assert_eq!(changes.len(), 1, "{changes:#?}");
    changes[0].clone()
}

fn title(change: &Value) -> &str {
    change["title"].as_str().unwrap()
}

#[test]
fn noise_bad_nights_and_gaps_are_no_change() {
    let sandbox = sandbox();
    for seed in 0..6 {
        let history = MadeUp { seed, has_heavy_tails: seed % 2 == 0, host_noise: 0.01 * (seed % 3) as f64, ..PLAIN };
        sandbox.make_up(history, &|_, night, case| match night {
            0 | 20 | 58 | 59 => 0.7,
            57 => unless(case == ONE, 0.95),
            30..38 => f64::NAN,
            _ if night % 3 == 0 && case.contains("exe=G") => f64::NAN,
            _ => unless(night == 45 && case == ONE, 0.5),
        });
        assert_eq!(sandbox.changes("", 0), [] as [Value; 0], "seed {seed}");
    }
    assert!(sandbox.read("reports/history/junit.xml").contains("<testcase name=\"n0\""));
}

#[test]
fn a_step_is_dated_and_laid_to_what_its_transfers_share() {
    let sandbox = sandbox();
    type IsStruck = fn(&str) -> bool;
    let trials: [(IsStruck, &str, usize); 5] = [
        (|case| case == ONE, "G0->D0->G1 in s/pair[exe=D,a=0,b=1]: ", 1),
        (|case| case.ends_with("a=0,b=1]"), "G0->G1: ", 2),
        (|case| case.contains("=2"), "The peer links of G2: ", 12),
        (|case| case.contains("exe=D"), "Peer pushes by DMA", 12),
        (|_| true, "All transfers: ", 24),
    ];
    for (is_struck, name, cases) in trials {
        sandbox.make_up(PLAIN, &|_, night, case| unless(night >= 45 && is_struck(case), 0.94));
        let change = only(sandbox.changes("", 1));
        assert!(title(&change).starts_with(name) && list(&change["cases"]).len() == cases, "{change:#}");
        let fields = ["kind", "hosts", "last_before", "first_after", "lasts", "accepted"].map(|field| &change[field]);
        assert_eq!(json!(fields), json!(["step", ["n0"], started(44), started(45), true, false]));
        let [low, drop, high] =
            [&change["interval"][0], &change["drop"], &change["interval"][1]].map(|own| own.as_f64().unwrap());
        assert!(low < drop && drop < high && (drop - 0.06).abs() < 0.008, "{change:#}");
    }
}

#[test]
fn three_nights_at_either_end_show_a_step_at_its_full_size() {
    let sandbox = sandbox();
    for first in [3, 57] {
        sandbox.make_up(PLAIN, &|_, night, case| unless(night >= first && case.contains("exe=D"), 0.8));
        let change = only(sandbox.changes("", 1));
        assert!(
            change["first_after"] == started(first) && (change["drop"].as_f64().unwrap() - 0.2).abs() < 0.01,
            "{change:#}"
        );
    }
}

#[test]
fn one_percent_shows_only_in_many_links_and_is_allowed() {
    let sandbox = sandbox();
    sandbox.make_up(PLAIN, &|_, night, case| unless(night >= 45 && case == ONE, 0.99));
    assert!(sandbox.changes("", 0).is_empty());
    sandbox.make_up(PLAIN, &|_, night, _| unless(night >= 45, 0.99));
    assert_eq!(only(sandbox.changes("", 0))["first_after"], started(45));
    assert_eq!(only(sandbox.changes("--max-regression 0.5%", 1))["red"], true);
}

#[test]
fn a_drift_is_accepted_only_as_far_as_it_has_gone() {
    let (sandbox, drift) =
        (sandbox(), |_, night: usize, case: &str| unless(case.contains("exe=D"), 1.0 - night as f64 / 1500.0));
    let change = only(sandbox.make_up(MadeUp { nights: 120, ..PLAIN }, &drift).changes("", 1));
    assert_eq!(change["kind"], "drift");
    sandbox.sql(
        "CREATE TABLE later AS SELECT * FROM figures WHERE result_id > 60; DELETE FROM figures WHERE result_id > 60",
    );
    let early = only(sandbox.changes("", 1));
    assert!((early["drop"].as_f64().unwrap() - 0.04).abs() < 0.005 && early["id"] == change["id"], "{early:#}");
    sandbox.accept(&early, "");
    assert_eq!(only(sandbox.changes("", 0))["reason"], "known");
    sandbox.sql("INSERT INTO figures SELECT * FROM later");
    assert_eq!(only(sandbox.changes("", 1))["accepted"], false);
    sandbox.accept(&change, "");
    assert_eq!(only(sandbox.changes("", 0))["accepted"], true);
}

#[test]
fn a_drop_lasts_until_it_is_made_good_and_small_ones_add_up() {
    let sandbox = sandbox();
    let lasting = |levels: [f64; 3], exit| {
        let changes =
            sandbox.make_up(QUIET, &|_, night, case| unless(case == ONE, levels[night / 20])).changes("", exit);
        let in_order = changes.iter().sorted_by_key(|change| change["first_after"].as_str());
        in_order.map(|change| (change["lasts"] == true, change["red"] == true)).collect_vec()
    };
    assert_eq!(lasting([1.0, 0.9, 1.0], 0), [(false, false), (true, false)]);
    assert_eq!(lasting([1.0, 0.5, 0.95], 1), [(true, true), (true, false)]);
    assert_eq!(lasting([1.0, 1.0, 0.985], 0), [(true, false)]);
    assert_eq!(lasting([1.0, 0.985, 0.97], 1), [(true, true), (true, true)]);
    assert_eq!(lasting([1.0, 1.1, 1.0], 1), [(false, false), (true, true)]);
}

#[test]
fn a_pool_shows_what_no_host_does_and_shares_one_change() {
    let (sandbox, pool) = (sandbox(), MadeUp { hosts: 12, ..PLAIN });
    sandbox.make_up(pool, &|_, night, case| unless(night >= 40 && case == ONE, 0.99));
    let change = only(sandbox.changes("", 0));
    assert_eq!((list(&change["hosts"]).len(), &change["cases"]), (12, &json!([ONE])));
    assert!(sandbox.changes("--host n3", 0).is_empty());

    sandbox.make_up(pool, &|host, night, case| unless(host < 3 && night >= 40 && case.contains("exe=D"), 0.95));
    let change = only(sandbox.changes("", 1));
    assert_eq!(change["hosts"], json!(["n0", "n1", "n2"]));
    sandbox.accept(&change, "--host n0");
    sandbox.accept(&only(sandbox.changes("--host n1", 1)), "");
    assert_eq!(
        ["n0", "n1"].map(|host| only(sandbox.changes(&format!("--host {host}"), 0))["accepted"] == true),
        [true; 2]
    );
    sandbox.accept(&only(sandbox.changes("", 1)), "");
    assert_eq!(only(sandbox.changes("", 0))["accepted"], true);
}

#[test]
fn a_link_that_was_slow_on_every_other_night_and_then_stays_slow_is_red() {
    let sandbox = sandbox();
    let is_slow = |night: usize| night >= 22 || (night >= 6 && night.is_multiple_of(2));
    sandbox.make_up(MadeUp { nights: 30, ..PLAIN }, &|_, night, case| unless(case == ONE && is_slow(night), 0.7));
    let change = only(sandbox.changes("", 1));
    assert_eq!(json!([change["cases"], change["first_after"]]), json!([[ONE], started(22)]));
    assert!((change["drop"].as_f64().unwrap() - 0.3).abs() < 0.02);
    sandbox.accept(&change, "");
    assert_eq!(only(sandbox.changes("", 0))["accepted"], true);
}

#[test]
fn a_host_that_shows_a_loss_by_itself_is_not_given_that_of_its_pool_too() {
    let (sandbox, loss) = (sandbox(), |host| if host == 0 { 0.97 } else { 0.99 });
    sandbox.make_up(MadeUp { hosts: 12, ..PLAIN }, &|host, night, case| unless(night >= 40 && case == ONE, loss(host)));
    let changes = sandbox.changes("", 1);
    let hosts = changes.iter().map(|change| (list(&change["hosts"]).len(), change["red"] == true));
    assert_eq!(hosts.collect::<Vec<_>>(), [(1, true), (11, false)]);
}

#[test]
fn hosts_that_are_new_or_silent_are_named() {
    let sandbox = sandbox();
    sandbox.make_up(MadeUp { hosts: 3, ..PLAIN }, &|host, night, _| {
        unless((host == 1 && night < 59) || (host == 2 && night > 50), f64::NAN)
    });
    let log = sandbox.run("history report --db h.db").exits(0).says("there are fewer of n1");
    log.says("the last results of n2 are more than 7 days older").says("PASSED (SIMULATED): no change");
    assert_eq!(sandbox.read("reports/history/junit.xml").matches("<skipped ").count(), 1);
}

#[test]
fn an_update_that_reaches_hosts_on_different_days_is_one_change() {
    let sandbox = sandbox();
    sandbox.make_up(MadeUp { hosts: 3, ..PLAIN }, &|host, night, _| unless(night >= 20 + 10 * host, 0.95));
    assert_eq!(sandbox.changes("", 1).len(), 3);
    sandbox.sql("INSERT INTO software VALUES (2, '{\"rocm\":\"7.2\"}')");
    for host in 0..3 {
        sandbox.sql(&format!(
            "UPDATE results SET software_id = 2 WHERE host = 'n{host}' AND started >= '{}'",
            started(20 + 10 * host)
        ));
    }
    assert_eq!(only(sandbox.changes("", 1))["software"], json!([{ "field": "rocm", "was": "absent", "is": "7.2" }]));
}

#[test]
fn a_change_is_followed_through_a_new_name_and_says_what_else_changed() {
    let sandbox = sandbox();
    let host = |rocm: &str, serial: &str, faults: &str| {
        sandbox.host(
            &format!("software.rocm = '{rocm}'\ngpus = [{{}}, {{ state.serial = '{serial}' }}, {{}}, {{}}]"),
            faults,
        )
    };
    host("7.1", "A17", "").add_nights(0..6);
    sandbox.write("s.toml", SUITE.replace("name = 'pair'", "name = 'link'\nwas = 'pair'"));
    host("7.2", "B42", &fault("G0->G1", "factor = 0.97\nexe = 'D'")).add_nights(9..12);
    let change = only(sandbox.changes("", 1));
    assert_eq!(json!([change["cases"], change["last_before"]]), json!([["s/link[exe=D,a=0,b=1]"], started(5)]));
    let log = sandbox.run("history report --db h.db").says("went from 48.00 GB/s to 46.56 GB/s");
    let log = log.says("rocm went from 7.1 to 7.2").says("the serial number of G1 went from A17 to B42");
    for file in ["summary.md", "junit.xml", "report.html"] {
        assert!(sandbox.read(&format!("reports/history/{file}")).contains("rocm went from 7.1 to 7.2"), "{file}");
    }
    let command = log.stdout.lines().find_map(|line| line.strip_prefix("    accept: ")).unwrap();
    sandbox.shell(command).exits(2).says("this is no reason");
    sandbox.shell(&command.replace("WHY", "'a slower card'")).exits(0);
    sandbox.run("history report --db h.db").exits(0).says("ACCEPTED  G0->D0->G1 in s/link");
}

#[test]
fn other_hardware_or_another_size_is_not_compared() {
    let sandbox = sandbox();
    sandbox.add_nights(0..6).host("", "bandwidth.peer = 40").add_nights(6..10);
    assert_eq!(only(sandbox.changes("", 1))["lasts"], true);
    sandbox.host("arch = 'gfx950'", "bandwidth.peer = 30").add_nights(10..16);
    sandbox
        .write("s.toml", format!("{SUITE}size = '1M'"))
        .host("arch = 'gfx950'", "bandwidth.peer = 20")
        .add_nights(16..22);
    assert_eq!(only(sandbox.changes("", 0))["lasts"], false);
    sandbox.run("history report --db h.db").says("the hardware of n0 has changed");
}

#[test]
fn filters_leave_changes_out_of_view_but_not_their_evidence() {
    let sandbox = sandbox();
    sandbox.make_up(PLAIN, &|_, night, case| unless(night >= 45 && case.contains("exe=D"), 0.97));
    let whole = only(sandbox.changes("", 1));
    for flags in [&format!("--filter '{ONE}'"), "--since 2026-02-15", "--host n0"] {
        assert_eq!(only(sandbox.changes(flags, 1)), whole);
    }
    for flags in ["--filter '*exe=G*'", "--since 2026-02-16"] {
        sandbox.run(&format!("history report --db h.db {flags}")).exits(0).says("leaves out 1 red change");
    }
    for (flags, why) in [
        ("--db h.db --filter nothing", "matches no case"),
        ("--db h.db --host n9", "unknown host `n9`"),
        ("--db h.db --since 01/02/2026", "this is not a date"),
        ("--db h.db --since 2030-01-01", "there are no results from"),
        ("--db absent.db", "absent.db does not exist"),
        ("--db h.db --mistyped", "--mistyped"),
    ] {
        sandbox.changes("--max-regression 9%", 0);
        sandbox.run(&format!("history report {flags}")).exits(2).says(why);
        assert!(sandbox.read("reports/history/summary.md").starts_with("## INCOMPLETE"), "{flags}");
    }
    assert!(!sandbox.path("absent.db").exists());
    sandbox.run("history accept n0-000000 --db h.db --reason r").exits(2).says(whole["id"].as_str().unwrap());
}
