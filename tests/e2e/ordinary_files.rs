//! A file as people save or paste it means what a clean one does.

use crate::sandbox::{Sandbox, pairs};

type Saver = fn(&str) -> Vec<u8>;

const SAVERS: [(&str, Saver); 9] = [
    ("CRLF", |text| text.replace('\n', "\r\n").into()),
    ("a byte-order mark", |text| format!("\u{feff}{text}").into()),
    ("UTF-16LE", |text| {
        format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
    }),
    ("UTF-16BE", |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect()),
    ("tabs", |text| text.replace(" = ", "\t=\t").replace("\n  ", "\n\t").replace("4 (", "4\t(").into()),
    ("no-break spaces", |text| text.replace(' ', "\u{a0}").into()),
    ("no-break spaces in values", |text| text.replace("{{ ", "{{\u{a0}").replace("0 GB/s", "0\u{a0}GB/s").into()),
    ("narrow spaces", |text| text.replace(" = ", "\u{202f}=\u{2009}").replace(" GB/s", "\u{202f}GB/s").into()),
    ("no last newline", |text| text.trim_end().into()),
];

fn outcome(sandbox: &Sandbox, command: &str) -> Vec<String> {
    sandbox.run(command).exits(1);
    let results = sandbox.results();
    let fields =
        |run: &serde_json::Value| ["id", "verdict", "marks", "transfers"].map(|field| run[field].to_string()).concat();
    results["runs"].as_array().unwrap().iter().map(fields).collect()
}

#[test]
fn every_kind_of_file_reads_the_same_however_it_was_saved() {
    const COMMAND: &str = "run suite --simulate m.toml --baseline base.json";
    let sandbox = Sandbox::new();
    sandbox
        .write("suite/suite.toml", "[vars]\nfloor = '40 GB/s'\n")
        .write("suite/lines.cfg", "## up\n1 4 (C0->G0->G0)\n-1 (G0->D0->C0 1 64M)\n");
    sandbox.write("suite/s.toml", pairs("expect.min = '{{ floor }}'\nsize = '64M'"));
    sandbox.run("run suite --simulate m.toml --repeat 5").exits(0);
    sandbox.run("baseline save reports/latest/results.json --to base.json").exits(0);
    sandbox.machine("[[simulate.fault]]\nlink = 'G0->G1'\nfactor = 0.5\n");
    let clean = outcome(&sandbox, COMMAND);
    let names = ["suite/suite.toml", "suite/lines.cfg", "suite/s.toml", "m.toml", "base.json"];
    let texts = names.map(|name| sandbox.read(name));
    for (how, save) in SAVERS {
        for (name, text) in names.iter().zip(&texts) {
            sandbox.write(name, save(text));
        }
        assert_eq!(outcome(&sandbox, COMMAND), clean, "{how}");
    }
    names.iter().zip(&texts).for_each(|(name, text)| {
        let respelled = text.replace("40 GB/s", "40GBps").replace("64M", "64 MiB").replace("->", "→");
        sandbox.write(name, if name.ends_with("json") { text } else { &respelled });
    });
    assert_eq!(outcome(&sandbox, COMMAND), clean, "arrows and units");
    sandbox.shell("mv suite/lines.cfg suite/lines.CFG; mv m.toml M.TOML").exits(0);
    assert_eq!(outcome(&sandbox, &COMMAND.replace("m.toml", "M.TOML")), clean, "upper-case extensions");
}

#[test]
fn a_name_that_was_stored_with_a_no_break_space_still_matches() {
    let sandbox = Sandbox::with_scenario("[[test]]\nname = \"a\u{a0}b\"\ntransfers = '1 1 (C0->C0->C0)'");
    assert_eq!(sandbox.run("plan s.toml --machine m.toml --json").exits(0).ids(), ["s/a b"]);
    sandbox.record().write("base.json", sandbox.read("base.json").replace("a b", "a\u{a0}b"));
    sandbox.simulate("--baseline base.json --deny new").exits(0);
}

#[test]
fn what_cannot_be_read_is_refused_by_its_cause() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    sandbox.write("suite.toml", "[[waiver]]\nlink = 'G0->G1'\nmin = 1\nuntil = 2020-01-31\nreason = 'r'").record();
    let (results, baseline) = (sandbox.read("reports/latest/results.json"), sandbox.read("base.json"));
    let files = [
        // As text, this date would sort after every day, and the waiver would never end.
        ("judge x.json", results.replace("2020-01-31", "31/01/2020"), "`31/01/2020` is not a date"),
        ("compare x.json x.json", results.replace("\"started\":\"", "\"started\":\"on "), "`started` is not a time"),
        ("judge x.json", results[..results.len() / 2].to_owned(), "this file ends too early"),
        ("judge x.json", "\n".to_owned(), "this file is empty"),
        ("compare x.json base.json", format!("```json\n{baseline}```"), "remove the Markdown fence"),
        ("plan x.toml", pairs("").replace('\n', "\r"), "save the file with LF or CRLF"),
        ("plan x.cfg --machine m.toml", "# only a remark".to_owned(), "the given files hold no test"),
    ];
    for (command, text, cause) in files {
        sandbox.write(command.split(' ').nth(1).unwrap(), text).run(command).exits(2).says(cause);
    }
}
