//! The history's file loses nothing, and takes nothing that it should not.

use std::time::{Duration, Instant};

use itertools::Itertools;
use rusqlite::Connection;

use super::sandbox;
use crate::sandbox::{Outcome, RESULTS, Sandbox, fault, project};

fn bytes(sandbox: &Sandbox, name: &str) -> Vec<u8> {
    std::fs::read(sandbox.path(name)).unwrap()
}

#[track_caller]
fn assert_holds(sandbox: &Sandbox, results: i64) {
    let check = "pragma_integrity_check WHERE integrity_check = 'ok'";
    assert_eq!(["results", "figures", check].map(|table| sandbox.count(table)), [results, 24 * results, 1]);
}

#[test]
fn results_count_once_in_whatever_order_and_under_whatever_filter() {
    let sandbox = sandbox();
    let early = sandbox.dated((0..6).rev());
    sandbox.run("judge 0.json --filter '*exe=D*' --out part").exits(0);
    sandbox.host("", "bandwidth.peer = 45").add_nights([8, 6, 7]);
    sandbox.run(&format!("history add part {early} --db h.db")).exits(0).says("h.db: added 7 results");
    assert_holds(&sandbox, 9);
    let before = bytes(&sandbox, "h.db");
    sandbox.run(&format!("history add {early} part --db h.db")).exits(0).says("added 0 results; 7 already there");
    assert!(bytes(&sandbox, "h.db") == before);
    assert_eq!(sandbox.changes("", 1)[0]["first_after"], super::started(6));
}

#[test]
fn untrustworthy_results_are_left_out_and_the_rest_are_added() {
    let sandbox = sandbox();
    sandbox.dated([0, 1, 2]);
    sandbox.edit_json("1.json", |results| results["complete"] = false.into());
    sandbox.edit_json("2.json", |results| results["simulated"] = false.into());
    sandbox.simulate("--no-verify --out unverified").exits(0);
    sandbox
        .write("cut.json", &sandbox.read(RESULTS)[..99])
        .host("", &fault("G0->G1", "kind = 'corrupt'"))
        .simulate("--out corrupt")
        .exits(1);
    for (results, exit, why) in [
        ("1.json", 3, "1.json is left out, because the results are incomplete"),
        ("unverified", 1, "the data was not verified"),
        ("corrupt", 1, "data was corrupt"),
        ("cut.json", 2, "probably cut off"),
    ] {
        sandbox.run(&format!("history add {results} 0.json --db h.db")).exits(exit).says(why).says("1 left out");
    }
    sandbox.run("history add 2.json --db h.db").exits(2).says("h.db holds simulated results, and these are measured");
    assert_holds(&sandbox, 1);
}

#[test]
fn a_file_that_is_not_ours_or_is_newer_or_damaged_is_refused_and_left_as_it_is() {
    let sandbox = sandbox();
    Connection::open(sandbox.path("other.db"))
        .unwrap()
        .execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE t (a)")
        .unwrap();
    sandbox.add_nights(0..3).write("cut.db", &bytes(&sandbox, "h.db")[..9000]).write("short.db", "x");
    sandbox.sql("PRAGMA user_version = 2");
    for (name, why) in [
        ("h.db", "this file has format 2, and this tb-suite reads up to format 1"),
        ("other.db", "an SQLite database of another program"),
        ("1.json", "not a history of tb-suite"),
        ("short.db", "not a history of tb-suite"),
        ("cut.db", "cut.db is damaged"),
    ] {
        let before = bytes(&sandbox, name);
        for command in [
            "history add 0.json --db",
            "history report --db",
            "history accept x --reason r --db",
            "judge 0.json --history",
        ] {
            sandbox.run(&format!("{command} {name}")).exits(2).says(why);
        }
        assert!(bytes(&sandbox, name) == before && !sandbox.path(&format!("{name}-wal")).exists(), "{name}");
    }
    for damage in [
        "UPDATE cases SET json = '{' || id",
        "DELETE FROM transfers",
        "DELETE FROM cases",
        "DELETE FROM machines",
        "UPDATE results SET started = 'é'",
    ] {
        sandbox.write("h.db", bytes(&sandbox, "template.db")).sql(&format!("PRAGMA foreign_keys = OFF; {damage}"));
        sandbox.run("history report --db h.db").exits(2).says("h.db is damaged");
    }
}

#[test]
fn writers_take_turns_and_give_up_at_their_deadline() {
    let sandbox = sandbox();
    let writers = (0..8).map(|writer| sandbox.dated(3 * writer..3 * writer + 3)).collect_vec();
    let writers = writers.iter().map(|files| sandbox.start(&format!("history add {files} --db h.db"))).collect_vec();
    writers.into_iter().for_each(|writer| drop(Outcome::of(writer).exits(0)));
    assert_holds(&sandbox, 24);

    let (holder, next) = (Connection::open(sandbox.path("h.db")).unwrap(), sandbox.dated([24]));
    holder.execute_batch("BEGIN EXCLUSIVE").unwrap();
    let patient = sandbox.start(&format!("history add {next} --db h.db"));
    sandbox.run(&format!("history add {next} --db h.db --wait 100ms")).exits(3).says("it stayed locked for 100ms");
    drop(holder);
    Outcome::of(patient).exits(0);
    assert_holds(&sandbox, 25);
}

#[test]
fn a_kill_or_a_full_disk_loses_nothing() {
    let (sandbox, mut rng) = (sandbox(), fastrand::Rng::with_seed(1));
    let files = sandbox.dated(0..30);
    let add = format!("history add {files} --db h.db");
    for _ in 0..10 {
        let (mut child, began) = (sandbox.start(&add), Instant::now());
        while !sandbox.path("h.db-journal").exists() && child.try_wait().unwrap().is_none() {
            assert!(began.elapsed() < Duration::from_secs(60));
            std::thread::sleep(Duration::from_micros(200));
        }
        std::thread::sleep(Duration::from_micros(rng.u64(..20_000)));
        child.kill().unwrap();
        child.wait().unwrap();
    }
    sandbox.run(&add).exits(0);
    assert_holds(&sandbox, 30);

    let (more, kibibytes) = (sandbox.dated(30..60), bytes(&sandbox, "h.db").len() / 1024);
    let full = sandbox.shell(&format!("trap '' XFSZ; ulimit -f {kibibytes}; tb-suite history add {more} --db h.db"));
    full.exits(3).says("cannot write h.db, which is as it was");
    assert!((30..60).contains(&sandbox.count("results")));
    assert_holds(&sandbox, sandbox.count("results"));
}

/// The file in `tests/frozen` never changes: a later format gets a folder of its own.
#[test]
fn format_1_opens_whole() {
    let sandbox = Sandbox::new();
    sandbox
        .shell(&format!("cp -r '{}'/. . && cp history.db h.db", project("tests/frozen/history-1").display()))
        .exits(0);
    let changes = sandbox.changes("", 1);
    let found = changes.iter().map(|own| format!("{} {}", own["title"].as_str().unwrap(), own["reason"])).collect_vec();
    assert_eq!(
        found,
        [
            "G1->G0: 3% slower from 2026-01-13 (n0) null",
            "G0->G1: 10% slower from 2026-01-07 (n0) \"a shorter cable is on order\"",
        ]
    );
    assert_eq!(changes[1]["software"][0]["is"], "7.2");
    sandbox.simulate("--history h.db --deny new").exits(0);
    sandbox.simulate("--history h.db --max-regression 2%").exits(1);
    assert_eq!(sandbox.exceptions(), ["fail s/both", "fail s/lap"]);
}

#[test]
fn the_manual_has_every_column_and_its_queries_run() {
    let (sandbox, page) = (sandbox(), std::fs::read_to_string(project("docs/history-file.md")).unwrap());
    let db = Connection::open(sandbox.path("template.db")).unwrap();
    let mut columns = db.prepare("SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c").unwrap();
    for (table, column) in columns.query_map([], |row| <(String, String)>::try_from(row)).unwrap().map(Result::unwrap) {
        let row = page.lines().find(|line| line.starts_with(&format!("| `{table}` |")));
        assert!(row.is_some_and(|row| row.contains(&format!("`{column}`"))), "{table}.{column}");
    }
    let queries = page.split("```sql\n").skip(1).map(|block| block.split("```").next().unwrap()).collect_vec();
    assert!(!queries.is_empty() && queries.iter().all(|query| db.prepare(query).unwrap().exists([]).unwrap()));
}
