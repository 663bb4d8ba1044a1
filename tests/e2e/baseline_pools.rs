//! `baseline show`, `diff` and `remove`

use crate::sandbox::{RESULTS, Sandbox, fault, pairs};

/// `pool.json` has the hosts `n2` and `n10`.
fn pool() -> Sandbox {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    sandbox.write("m.toml", "gpus = 3\nsoftware.rocm = '7.1'");
    for host in ["n10", "n2"] {
        sandbox.simulate(&format!("--host {host} --repeat 5")).exits(0);
        sandbox.run(&format!("baseline save {RESULTS} --to pool.json --reason first")).exits(0);
    }
    sandbox
}

#[test]
fn show_lists_hosts_and_on_request_their_figures() {
    let sandbox = pool();
    let all = sandbox.run("baseline show pool.json").exits(0).says("; attempts: 5").says("rocm 7.1").stdout;
    assert!(all.starts_with("n2: 6 cases") && all.ends_with("2 hosts\n") && !all.contains("GB/s"), "{all}");
    let one = sandbox.run("baseline show pool.json --host n10 --filter '*a=0,b=1*'").exits(0).stdout;
    assert!(
        one.contains("s/pair[a=0,b=1]: G0->G0->G1 48.00 GB/s in 5 attempts") && one.ends_with("(first)\n1 host\n"),
        "{one}"
    );
    sandbox.run("baseline show pool.json --host n1").exits(2).says("unknown host `n1`");
    sandbox.run("baseline show pool.json --filter nothing").exits(2).says("matches no case");
}

#[test]
fn diff_names_the_hosts_and_cases_that_differ() {
    let sandbox = pool();
    sandbox.write("old.json", sandbox.read("pool.json"));
    assert_eq!(sandbox.run("baseline diff old.json pool.json").exits(0).stdout, "entries that differ: 0 of 2\n");
    sandbox.write(
        "s.toml",
        pairs("").replace("a != b", "a != b and a < 2") + "[[test]]\nname = 'cpu'\ntransfers = '1 1 (C0->C0->C0)'",
    );
    sandbox.write("m.toml", format!("gpus = 3\nsoftware.rocm = '7.2'\n{}", fault("G0->G1", "factor = 0.9")));
    for host in ["n2", "n3"] {
        sandbox.simulate(&format!("--host {host} --repeat 5")).exits(0);
        sandbox.run(&format!("baseline save {RESULTS} --to pool.json --force")).exits(0);
    }
    sandbox.run("baseline remove --host n10 --to pool.json").exits(0).says("pool.json: removed n10, with 6 cases");
    let diff =
        sandbox.run("baseline diff old.json pool.json").exits(0).says("n10: removed, with 6 cases").says("n3: added");
    let diff = diff.says("n2: 2 removed, 1 changed, 1 added").says("rocm went from 7.1 to 7.2");
    diff.says("s/pair[a=0,b=1]: G0->G0->G1 is 10% slower").says("s/cpu: added").says("entries that differ: 3 of 3");
}

#[test]
fn remove_changes_nothing_unless_it_knows_every_host() {
    let sandbox = pool();
    let before = sandbox.read("pool.json");
    sandbox.run("baseline remove --host n2 --host n11 --to pool.json").exits(2).says("did you mean `n10`?");
    sandbox.run("baseline remove --host n2 --to absent.json").exits(2).says("cannot read absent.json");
    assert!(sandbox.read("pool.json") == before && !sandbox.path("absent.json").exists());
    sandbox.run("baseline remove --host n2 --host n10 --to pool.json").exits(0);
    sandbox.simulate("--host n2 --baseline pool.json").exits(1).says("has no entry");
}
