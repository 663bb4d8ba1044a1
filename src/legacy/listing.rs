//! The listing of settings that is printed before anything is measured.

use minijinja::value::ValueKind;

use super::console::Console;
use super::environment::common_options;
use super::planned::Planned;
use super::remarks;
use super::session::Session;
use super::variables::{EnvVar, GENERAL};
use crate::memory::Pattern;
use crate::model::joined;
use crate::model::machine::{Gpu, Machine};
use crate::model::options::{FILL_COMPRESS, Options, Spec};
use crate::model::setting::Setting;

const WORDS_PER_LINE: usize = 16;

fn setting(console: &Console, name: &str, value: &str, remark: &str) {
    if !console.style.is_csv {
        return console.line(&format!("{name:<20} = {value:>12} : {remark}"));
    }
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record([name, value, remark]).ok();
    console.lines(&String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()));
}

/// A list's value is its length, and its items are the remark.
fn list_setting(console: &Console, variable: EnvVar, items: Vec<String>) {
    let remark = if items.is_empty() { variable.remark.to_owned() } else { items.join(",") };
    setting(console, variable.name, &items.len().to_string(), &remark);
}

/// The number that TransferBench lists for an option which has no fixed default here.
fn unstated_value(spec: &Spec, machine: &Machine) -> i64 {
    match spec.variable {
        "NUM_SUBITERATIONS" => 1,
        "GFX_UNROLL" => machine.hosts.iter().flat_map(|host| &host.gpus).next().map_or(4, Gpu::default_unroll).into(),
        "TB_WALLCLOCK_RATE" => 100_000,
        _ => 0,
    }
}

fn list_option(&Session { console, settings, machine, .. }: &Session<'_>, spec: &Spec, options: &Options) {
    let value = match (spec.variable, options.stated(spec)) {
        (_, Some(Setting::List(items))) => {
            return list_setting(console, spec.into(), items.iter().map(f64::to_string).collect());
        }
        ("ALWAYS_VALIDATE", _) if !settings.verifies => "-1".to_owned(),
        ("NUM_ITERATIONS", _) if settings.is_endless => "0".to_owned(),
        (_, Some(stated)) => stated.to_string(),
        _ => spec.default.unwrap_or_else(|| unstated_value(spec, machine)).to_string(),
    };
    setting(console, spec.variable, &value, spec.help);
}

pub fn list_settings(session @ &Session { console, settings, .. }: &Session<'_>, options: &Options) {
    if settings.lists_itself {
        console.line(if console.style.is_csv { "EnvVar,Value,Description,(Common)" } else { "[Common]" });
        common_options().for_each(|spec| list_option(session, spec, options));
        for variable in GENERAL {
            let is_on = match variable.name {
                "OUTPUT_TO_CSV" => settings.style.is_csv,
                "SHOW_BORDERS" => settings.style.has_borders,
                "USE_INTERACTIVE" => settings.is_interactive,
                _ => continue,
            };
            setting(console, variable.name, &u8::from(is_on).to_string(), variable.remark);
        }
        console.prose("");
    }
    if settings.dump_lines > 0 {
        dump_pattern(console, settings.dump_lines, options);
    }
}

pub fn list_variables(session: &Session<'_>, planned: &Planned, block: &str, variables: Vec<EnvVar>) {
    let console = session.console;
    if !session.settings.lists_itself {
        return;
    }
    console.prose(&format!("[{block} Related]"));
    for variable in variables {
        let value = planned.var(&variable.name.to_ascii_lowercase());
        let is_on = |other: &str| planned.is_on(other);
        let remark = value.as_usize().and_then(|value| remarks::for_value(variable.name, value, is_on));
        match value.try_iter() {
            Ok(items) if matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable) => {
                list_setting(console, variable, items.map(|item| item.to_string()).collect())
            }
            _ => setting(console, variable.name, &value.to_string(), remark.as_deref().unwrap_or(variable.remark)),
        }
    }
    console.prose("");
}

/// Each source has a pattern of its own, so this shows one of their kind.
fn dump_pattern(console: &Console, lines: usize, options: &Options) {
    let kinds = ["whole", "1 of 2 bytes zero", "2 of 4 bytes zero", "4 of 8 bytes zero", "32 of 64 bytes zero"];
    for (share, kind) in options.list(FILL_COMPRESS).iter().zip(kinds) {
        console.line(&format!("[INFO] {share}% of lines: {kind}"));
    }
    let pattern = Pattern::for_source(options, &mut fastrand::Rng::new());
    for line in 0..lines {
        let words = (0..WORDS_PER_LINE).map(|word| format!("{:08X}", pattern.word(line * WORDS_PER_LINE + word)));
        console.line(&format!("[INFO] Line {line:04}: {}", joined(words, " ")));
    }
}
