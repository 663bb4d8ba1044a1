//! Bad input exits 2 before any transfer, with its place and a remedy.

use serde_json::Value;

use crate::sandbox::{Sandbox, list, pairs};

const HEAD: &str = "[[test]]\nname = 't'\ntransfers = '1 1 (G0->G0->G1)'\n";

#[test]
fn each_mistake_is_named_at_its_place() {
    let mistakes = [
        ("expcet.min = 4", "4:1", "did you mean `expect`?"),
        ("expect.min = '48 Gb/s'", "4:15", "bits or bytes"),
        ("expect.min = '43,65'", "4:15", "comma"),
        ("expect.min = nan", "4:14", "finite"),
        ("expect.min = '{{ 1e308 * 10 }}'", "4:14", "finite"),
        ("expect.min = '5%'", "4:15", "not a rate"),
        ("expect.siblings = 0.1", "4:19", "fraction or a percentage"),
        ("expect.latency_max = '2 us'", "4:23", "wrong kind"),
        ("expect = { min = 9, max = 8 }", "4:18", "nothing can pass"),
        ("expect.min = '{{ flor }}'\n[vars]\nfloor = 1", "4:14", "did you mean `floor`?"),
        ("when = 'gpus > 9 and tpyo'", "4:8", "unknown variable `tpyo`"),
        ("when = 'gpus'", "4:8", "not true or false"),
        ("size = '{{ gpu[7].memory }}'", "4:8", "undefined"),
        ("size = '{{ 4 + }}'", "4:8", "syntax error"),
        ("size = 64M", "4:8", "in quotes"),
        ("size = “64M”", "4:8", "straight quotes"),
        ("options.gfx_unrol = 2", "4:9", "did you mean `gfx_unroll`?"),
        ("options.num_iterations = 0", "4:26", "cannot be `0`"),
        ("options.always_validate = -1", "4:27", "true or false"),
        ("options.tb_storage_paths = '/dev/sda'", "4:9", "not a scenario option"),
        ("options.cu_mask = '0-99'", "3:19", "beyond the 38"),
        ("sweep.a = []", "2:8", "yields no run"),
        ("sweep.a = ['1M', '1024K']", "2:8", "two cases have the id `s/t[a=1M]`"),
        ("sweep.a = { from = 1, to = 9, step = 0 }", "4:11", "never reaches"),
        ("sweep.a = [{ size = 1 }]", "4:11", "no `name`"),
        ("sweep = { a = '{{ b }}', b = [1] }", "4:15", "unknown variable `b`"),
        ("sweep.size = ['1M', '64M']", "4:14", "add `size = \"{{ size }}\"` to the test `t`"),
        ("sweep.GFX_UNROLL = [1, 2]", "4:20", "add `options.gfx_unroll = \"{{ GFX_UNROLL }}\"`"),
        ("sweep.subexecs = [1, 2]", "4:18", "changes nothing that is measured"),
        ("sweep.dst = [1, 2]", "4:13", "use `{{ dst }}` in the test `t`"),
        ("sweep.size = ['1M', '64M']\nexpect.min = '{{ 9 if size == \"1M\" else 40 }}'", "4:14", "the axis `size`"),
        ("sweep = { size = ['1M', '64M'], n = '{{ size | bytes }}' }", "4:18", "the axis `size`"),
        (
            "sweep.size = ['1M', '4M']\ncheck = { name = 'c', along = 'size', max_dip = '5%' }",
            "4:14",
            "the axis `size`",
        ),
        ("size = '1M'\n[defaults]\nsweep.size = ['1M', '4M']\nsize = '{{ size }}'", "6:14", "to the test `t`"),
        (
            "[[test]]\nname = 'u'\ntransfers = [{ each.size = ['1M', '4M'], src = 'G0', exe = 'G0' }]",
            "6:28",
            "to this transfer",
        ),
        (
            "[[test]]\nname = 'u'\nsweep.size = ['1M', '4M']\n\
             transfers = [{ each.size = ['8M'], src = 'G0', exe = 'G0', size = '{{ size }}' }]",
            "6:14",
            "to the test `u`",
        ),
        ("[vars]\ngpus = 8", "5:1", "fact of the machine"),
        ("[[test]]\nname = 'u'", "4:1", "no `transfers`"),
        ("[[test]]\nname = 'u'\ntransfers = '1 1 (G0->G0->X1)'", "6:27", "names no memory"),
        ("[[test]]\nname = 'u'\ntransfers = '1 1 (G0->G0->G{{ gpus }})'", "6:13", "there is no GPU 3"),
        ("[[test.check]]\nname = 'c'\nstat = 'sum'", "4:1", "no single rule"),
        ("[[test.check]]\nname = 'c'\nstat = 'sum'\nmin = 1\nby = 'dts'", "8:6", "did you mean `dst`?"),
        ("[[test.check]]\nname = 'c'\nstat = 'sum'\nmin = 1\nwhere = \"src == 'G2'\"", "4:1", "matches no transfer"),
        ("sweep.a = [1]\n[[test.check]]\nname = 'c'\nalong = 'a'\nmax_dip = '5%'", "5:1", "cannot fail"),
    ];
    let sandbox = Sandbox::new();
    for (text, place, message) in mistakes {
        sandbox
            .write("s.toml", format!("{HEAD}{text}"))
            .simulate("")
            .exits(2)
            .says(&format!("s.toml:{place}\n"))
            .says(message)
            .says("help:");
        sandbox.assert_reports_incomplete();
    }
}

#[test]
fn all_errors_of_all_files_come_at_once_and_each_only_once() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "d/a.toml",
        format!(
            "colour = 1\n{}size = 'big'\n[[test]]\nname = 'u'\ntransfers = '1 1 (G9->G0->N)'\nsweep.n = [1, 2, 3]",
            pairs("")
        ),
    );
    let outcome =
        sandbox.write("d/b.cfg", "prose\n1 1 (C0 C0 C0)\n1 1 (C0 C0)").run("plan d --machine m.toml").exits(2);
    let places: Vec<&str> = outcome.stderr.lines().filter_map(|line| line.trim().strip_prefix("--> ")).collect();
    assert_eq!(places, ["d/a.toml:1:1", "d/a.toml:8:9", "d/a.toml:11:19", "d/b.cfg:1:1", "d/b.cfg:3:11"]);
}

#[test]
fn flags_and_other_files_are_checked_too() {
    let sandbox = Sandbox::with_scenario(&format!("{HEAD}[vars]\nfloor = 1"));
    sandbox.simulate("--set flor=2").exits(2).says("did you mean `floor`?");
    sandbox.simulate("--size 1002").exits(2).says("multiple of 4");
    sandbox.simulate("--filter s/t --filter tpyo").exits(0).says("the filter `tpyo` matches no case");
    sandbox.simulate("--filter nothing").exits(2).says("nothing to measure");
    sandbox.run("run absent.toml --simulate m.toml").exits(2).says("cannot read absent.toml");
    sandbox.simulate("--baseline absent.json").exits(2).says("cannot read absent.json");
    sandbox.write("b.json", "{\"format\": 1,\n<<<<<<< HEAD").simulate("--baseline b.json").exits(2).says("b.json:2:1");
    sandbox.write("r.json", "{\"format\": 2}").run("judge r.json").exits(2).says("format 2");
    for (machine, message) in [
        ("gpu = 2", "m.toml:1:1"),
        ("", "needs either counts"),
        ("gpus = -1", "m.toml:1:8"),
        ("[simulate]\nnoise = 0.01", "percentage"),
    ] {
        sandbox.write("m.toml", machine).simulate("").exits(2).says(message);
    }
    for (fault, message) in
        [("link = 'G0->G5'\nfactor = 0.5", "does not have"), ("link = 'G0->G1'", "either a `factor`")]
    {
        sandbox.machine(&format!("[[simulate.fault]]\n{fault}")).simulate("").exits(2).says(message);
    }
    let waiver = "[[waiver]]\nlink = 'G0-G1'\nmin = 1\nuntil = '31.03.2027'";
    sandbox
        .machine("")
        .write("suite.toml", waiver)
        .simulate("")
        .exits(2)
        .says("not a link")
        .says("not a date")
        .says("no `reason`");
}

#[test]
fn sizes_past_a_limit_are_refused_by_its_name_within_little_memory() {
    let test = |name: &str, rest: &str| format!("[[test]]\nname = '{name}'\n{rest}\n");
    let copy = |rest: &str| test("t", &format!("transfers = '1 1 (G0->G0->G1)'\n{rest}"));
    let thousand = "{ from = 1, to = 1000 }";
    let million = format!("transfers = '1 1 (G0->G0->G1)'\nsweep = {{ a = {thousand}, b = {thousand} }}");
    let joined = |count: usize, text: &str, between: &str| {
        (0..count).map(|number| text.replace('#', &number.to_string())).collect::<Vec<_>>().join(between)
    };
    let each = |axes: &str, keep: &str| format!("{{ each = {{ {axes} }}, where = '{keep}', src = 'G0', exe = 'G0' }}");
    let hostile = [
        (format!("#{}", " ".repeat(16 << 20)), "limit of 16.0 MiB"),
        (copy("size = \"{{ '4' * 2000000 }}\""), "limit of 1 MiB"),
        (copy("size = \"{{ '4' * 99999999 ~ '4' * 99999999 }}\""), "template fuel"),
        (
            copy("size = '{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}'"),
            "template fuel",
        ),
        (copy(&format!("when = '{}1 > 0'", "1+".repeat(300_000))), "limit of 8 KiB"),
        (copy(&format!("size = '{{{{ {}1 }}}}'", "1+".repeat(4090))), "multiple of 4"),
        (
            copy(
                "sweep.n = '{{ range(9999) }}'\nsize = '{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}'",
            ),
            "template fuel",
        ),
        (copy("size = '{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}'"), "recursion limit"),
        (copy("sweep.a = '{{ range(2000000) }}'"), "limit of 1000000 combinations"),
        (copy("sweep.a = { from = 1, to = '1T' }"), "limit of 1000000 combinations"),
        (
            copy(&format!("sweep = {{ a = {thousand}, b = {thousand}, c = [1, 2] }}\nwhere = 'false'")),
            "limit of 1000000 combinations",
        ),
        (
            copy(&format!("sweep = {{ a = {thousand}, b = {thousand}, c = {thousand}, d = [] }}")),
            "limit of 1000000 combinations",
        ),
        (copy("sweep = { a = '{{ range(9999) }}', b = '{{ range(a) }}' }"), "limit of 1000000 combinations"),
        (
            copy(&format!("sweep = {{ {} }}", joined(64, "a# = { from = 1, to = 1000000 }", ", "))),
            "limit of 1000000 combinations",
        ),
        (
            joined(300, &test("t#", "transfers = '1 1 (C0->C0->C0)'\nsweep.a = '{{ range(999999) }}'"), ""),
            "limit of 1000000 runs",
        ),
        (
            copy(&format!("size = '{{% set a = [1] %}}{}{{{{ a }}}}'", "{% set a = [a, a] %}".repeat(60))),
            "limit of 1 MiB",
        ),
        ("= =\n".repeat(300_000), "s.toml:1:3"),
        (test("t", &million) + &test("u", &million), "limit of 1000000 runs"),
        (test("t", "transfers = '1 1 (G*G*G*G*G*G*G*G*->G*->G*G*G*G*G*G*G*G*)'"), "limit of 65536"),
        (test("t", "transfers = '1 1 (R[0..2000000000]G[0..2000000000]->G0->N)'"), "limit of 65536"),
        (test("t", "transfers = [{ each.a = '{{ range(70000) }}', src = 'G0', exe = 'G0' }]"), "limit of 65536"),
        (
            test(
                "t",
                &format!(
                    "sweep.p = {thousand}\ntransfers = [{}]",
                    each(&format!("a = {thousand}, b = {thousand}"), "false")
                ),
            ),
            "limit of 20000000 combinations",
        ),
        (
            test(
                "t",
                &format!(
                    "sweep.p = {thousand}\ntransfers = [{}]",
                    joined(21, &each(&format!("a = {thousand}"), "false"), ", ")
                ),
            ),
            "limit of 20000000 combinations",
        ),
        (
            test("t", &format!("sweep.p = {thousand}\ntransfers = [{}]", each("a = '{{ range(p * 100) }}'", "false"))),
            "limit of 20000000 combinations",
        ),
        (
            test(
                "t",
                &format!(
                    "sweep.p = {thousand}\nwhere = 'p > 1'\ntransfers = [{}]",
                    each("a = '{{ range(99999 + 1 // (p - 1)) }}'", "false")
                ),
            ),
            "limit of 20000000 combinations",
        ),
        (
            test(
                "t",
                &format!(
                    "sweep.p = {thousand}\ntransfers = [{{ each.a = '{{{{ range(6000) }}}}', src = 'G0', exe = 'G0' }}]"
                ),
            ),
            "limit of 5000000 transfers",
        ),
        (
            copy(&format!(
                "sweep.a = '{{{{ range(6000) }}}}'\n{}",
                joined(900, "[[test.check]]\nname = 'c#'\nstat = 'sum'\nmin = 1", "\n")
            )),
            "limit of 5000000 members",
        ),
        (copy(&format!("sweep = {{ a = \"{{{{ 'x' * 900000 }}}}\", b = {thousand} }}")), "limit of 256 MiB of ids"),
    ];
    let sandbox = Sandbox::new();
    for (text, limit) in hostile {
        sandbox
            .write("s.toml", text)
            .shell("ulimit -v 2000000; tb-suite plan s.toml --machine m.toml")
            .exits(2)
            .says(limit);
    }
    sandbox.write("s.cfg", "1 1 C0 C0 N\n".repeat(1_000_001));
    sandbox.shell("ulimit -v 2000000; tb-suite plan s.cfg --machine m.toml").exits(2).says("limit of 1000000 runs");
}

#[test]
fn a_template_that_fuel_cannot_bound_is_stopped_from_outside() {
    let doubled = |step: &str| format!("{{% set a = [1] %}}{}", format!("{{% set a = {step} %}}").repeat(40));
    let templates = [
        (doubled("[a, a]") + "{{ share_of(a, 50) }}", "template fuel"),
        (doubled("[a, a]") + &doubled("[a, a]").replace('a', "b") + "{{ a == b }}", "5 seconds for a template"),
        // Constants are worked out while it is compiled.
        (format!("{{{{ ([1] * 9000000{}) | length }}}}", " + [1] * 9000000".repeat(40)), "planning is over the limit"),
    ];
    std::thread::scope(|scope| {
        for (template, limit) in templates {
            let sandbox = Sandbox::with_scenario(&format!("{HEAD}size = '{template}4'"));
            scope.spawn(move || drop(sandbox.simulate("").exits(2).says(limit).says("--> s.toml:")));
        }
    });
}

#[test]
fn a_list_that_is_doubled_again_and_again_is_refused() {
    let doubled = |step: &str| format!("{{% set a = [1] %}}{}", format!("{{% set a = {step} %}}").repeat(40));
    let in_a_loop = "{% set n = namespace(a=[1]) %}{% for _ in range(40) %}{% set n.a = n.a + n.a %}{% endfor %}";
    for template in [doubled("a + a"), doubled("a | chain(a)"), in_a_loop.to_owned()] {
        let sandbox = Sandbox::with_scenario(&format!("{HEAD}size = '{template}4'"));
        let plan = sandbox.shell("ulimit -v 600000; tb-suite plan s.toml --machine m.toml");
        plan.exits(2).says("planning is over the limit").says("--> s.toml:");
    }
}

#[test]
fn planning_that_runs_out_of_memory_is_refused() {
    let variables: String =
        (0..4000).map(|number| format!("v{number} = \"{{{{ 'x' * (999000 + gpus) }}}}\"\n")).collect();
    let sandbox = Sandbox::with_scenario(&format!("{HEAD}[vars]\n{variables}"));
    sandbox.shell("ulimit -v 600000; tb-suite plan s.toml --machine m.toml").exits(2).says("limit of 2 GiB of memory");
}

#[test]
fn a_long_file_is_read_or_refused_at_its_first_mistake() {
    let sandbox = Sandbox::with_scenario(HEAD);
    sandbox.write("bad.toml", format!("a = 1\n{}", "= =\n".repeat(400_000)));
    for words in ["bad.toml --machine m.toml", "s.toml --machine bad.toml"] {
        sandbox.run(&format!("plan {words}")).exits(2).says("bad.toml:2:");
    }
    let long_list =
        format!("{HEAD}[vars]\nlist = [\n{}]", "'''a\nb''', # a remark to fill the line with\n".repeat(30_000));
    sandbox.write("s.toml", long_list).run("plan s.toml --machine m.toml").exits(0);
}

#[test]
fn a_general_floor_that_is_no_rate_is_refused() {
    let sandbox =
        Sandbox::with_scenario("[vars]\nlink_floor = 'fast'\n[[test]]\nname = 't'\ntransfers = '1 8 (G0->G0->G1)'");
    sandbox.simulate("").exits(2).says("in `link_floor`");
    sandbox.simulate("--set link_floor=none").exits(0);
}

#[test]
fn a_rate_with_a_small_b_is_refused_with_both_meanings() {
    let sandbox = Sandbox::with_scenario(&format!("{HEAD}expect.min = '50 gb/s'"));
    let outcome = sandbox.simulate("").exits(2).says("`50 gb/s` could mean bits or bytes");
    outcome.says("for bytes, write `50 GB/s`; for 50 Gbit/s, write `6.25 GB/s`");
}

#[test]
fn wildcards_are_stopped_at_the_limit_on_transfers_within_bounded_memory() {
    let sandbox = Sandbox::new();
    sandbox.write("m.toml", "gpus = 250").write("s.cfg", "-1 (N->G*->G* 1 4K)\n".repeat(1000));
    sandbox
        .shell("ulimit -v 2000000; tb-suite plan s.cfg --machine m.toml")
        .exits(2)
        .says("limit of 5000000 transfers");
}

#[test]
fn a_check_costs_as_much_as_the_values_that_its_where_tells_apart() {
    // 4,000 checks times 6,000 runs are over the limit.
    let plan = |keep: &str| {
        let sweep = "sweep = { a = '{{ range(6000) }}', later = '{{ 1 if a else 0 }}' }\n";
        let check = |number| format!("[[test.check]]\nname = 'c{number}'\nstat = 'sum'\nmin = 1\nwhere = '{keep}'\n");
        let checks: String = (0..4000).map(check).collect();
        Sandbox::with_scenario(&format!("{HEAD}{sweep}{checks}")).run("plan s.toml --machine m.toml --json")
    };
    assert_eq!(list(&plan("later < 1").exits(0).json()["checks"]).len(), 4000);
    plan("a < 1").exits(2).says("limit of 20000000 uses of a check's `where`");
}

/// For each of these values of `where`, the labels of the runs that a check with it takes.
fn members(sweep: &str, keeps: &[String]) -> Vec<Vec<String>> {
    let check = |(at, keep)| format!("[[test.check]]\nname = 'c{at}'\nstat = 'sum'\nmin = 1\nwhere = \"{keep}\"\n");
    let checks: String = keeps.iter().enumerate().map(check).collect();
    let sandbox = Sandbox::with_scenario(&format!("{HEAD}sweep = {sweep}\n{checks}"));
    let plan = sandbox.run("plan s.toml --machine m.toml --json").exits(0).json();
    let labels = |member: &Value| member["run"].as_str().unwrap().split(['[', ']']).nth(1).unwrap().to_owned();
    list(&plan["checks"]).iter().map(|check| list(&check["members"]).iter().map(labels).collect()).collect()
}

#[test]
fn a_where_that_names_its_runs_is_tried_on_no_others() {
    // 4,000 checks times 6,000 runs are over the limit.
    let keeps: Vec<_> = (0..4000).map(|n| format!("src == 'G0' and n > -1 and n == {n}")).collect();
    let expected: Vec<_> = (0..4000).map(|n| [format!("n={n}")]).collect();
    assert_eq!(members("{ n = '{{ range(6000) }}' }", &keeps), expected);
}

#[test]
fn looking_runs_up_finds_what_trying_each_does() {
    let sweep = "{ n = [-1, 0, 1, 1.0, true, 2.5, 'one', [1, 2]], m = [0, 1] }";
    let keeps = [
        "n == 1",
        "1.0 == n and m == 0",
        "n == true",
        "n == -1",
        "n == 2.5 and dst == 'G1'",
        "n == 'one'",
        "n == [1, 2]",
        "n == m",
        "n == 0 or m == 1",
        "m == 1 and not n == 0",
        "m == 1 and gpus == gpus and (n == 0 or n == -1)",
    ];
    let tried_on_each = members(sweep, &keeps.map(|keep| format!("not not ({keep})")));
    assert_eq!(tried_on_each[1], ["n=1,m=0", "n=1.0,m=0", "n=true,m=0"]);
    assert_eq!(members(sweep, &keeps.map(str::to_owned)), tried_on_each);
    assert_eq!(members(sweep, &keeps.map(|keep| format!("{{{{ {keep} }}}}"))), tried_on_each);
}

#[test]
fn an_axis_may_repeat_a_run_or_reach_it_through_another() {
    let sound = [
        "transfers = '1 1 (G0->G0->G1)'\nsweep.again = [1, 2]",
        "transfers = '1 1 (G0->G0->G1)'\nsweep = { size = ['1M', '4M'], n = '{{ size | bytes }}' }\nsize = '{{ n }}'",
        "transfers = '1 {{ subexecs }} (G0->G0->G1)'\nsweep.subexecs = [1, 2]",
        "transfers = '1 1 (G0->G0->G1)'\nsweep.expect = [1, 2]\nexpect.min = '{{ expect }}'",
        "sweep.size = ['1M', '4M']\ntransfers = [{ each.size = '{{ size }}', src = 'G0', exe = 'G0', size = '{{ size }}' }]",
        "transfers = '1 1 (G0->G0->G1)'\noptions.gfx_unroll = '{{ gfx_unroll }}'\n[defaults]\nsweep.gfx_unroll = [1, 2]",
    ];
    for text in sound {
        let sandbox = Sandbox::with_scenario(&format!("[[test]]\nname = 't'\n{text}"));
        assert_eq!(sandbox.run("plan s.toml --machine m.toml --json").exits(0).ids().len(), 2, "{text}");
    }
}

#[test]
fn sweep_and_each_may_reach_their_limit() {
    let scenario = |points: usize| {
        format!(
            "[[test]]\nname = 't'\nsweep.p = '{{{{ range({points}) }}}}'\nwhere = 'p == 0'\n\
             transfers = [{{ each.a = '{{{{ range(1000) }}}}', where = 'a == 0', src = 'G0', exe = 'G0' }}]"
        )
    };
    Sandbox::with_scenario(&scenario(20_000)).simulate("").exits(0);
    Sandbox::with_scenario(&scenario(20_001)).simulate("").exits(2).says("s.toml:5:25\n").says("limit of 20000000");
}

#[test]
fn what_is_not_a_regular_file_is_neither_skipped_nor_waited_for() {
    for name in ["d/x.toml", "d/sub/x.cfg", "d/suite.toml", "d/platforms/x.toml"] {
        for make in ["mkfifo", "ln -s /dev/null"] {
            let sandbox = Sandbox::new();
            sandbox.write("d/s.toml", HEAD).shell(&format!("mkdir -p $(dirname {name}); {make} {name}")).exits(0);
            let bears_on_sibling = name.contains("suite") || name.contains("platforms");
            for path in ["d", if bears_on_sibling { "d/s.toml" } else { name }] {
                let outcome =
                    sandbox.shell(&format!("timeout -s KILL 60 tb-suite run {path} --simulate m.toml")).exits(2);
                assert_eq!(
                    outcome.stderr.matches(&format!("{name} is not a regular file")).count(),
                    1,
                    "{}",
                    outcome.stderr
                );
            }
        }
    }
}
