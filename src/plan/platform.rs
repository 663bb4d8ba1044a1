//! Which platform of a suite a machine is, and whether it has what that platform requires.

use std::sync::Arc;

use wildmatch::WildMatch;

use super::scope;
use crate::diagnostic::{Diagnostic, Diagnostics, Source};
use crate::model::case::{Origin, Run, Unmet};
use crate::model::joined;
use crate::model::limits::Limits;
use crate::model::machine::Machine;
use crate::model::selection::{PLATFORMS, Selection};
use crate::model::units::Unit;
use crate::scenario::{Bindings, CaseFloor, Platform, SHIPPED, Scenario, Suite, read_platforms};

/// Why the platform is not this machine, if it is not.
fn mismatch(platform: &Platform, facts: &Bindings) -> Result<Option<String>, Diagnostic> {
    let Some(when) = &platform.when else { return Ok(None) };
    // A condition on `gpu[0]` cannot be evaluated without a GPU, and is surely not meant to hold there.
    let lacks_gpu = facts.get("gpus").is_some_and(|count| !count.is_true())
        && platform.when_mentions.iter().any(|mention| mention.name == "gpu");
    let holds = when.holds(facts).or_else(|error| if lacks_gpu { Ok(false) } else { Err(error) })?;
    Ok((!holds).then(|| when.why_false(facts)))
}

/// The one that `--platform` names, else the one that matches. A platform wins over those that it is `like`.
pub fn choose<'a>(
    suite: &'a Suite,
    facts: &Bindings,
    selection: &Selection,
    errors: &mut Diagnostics,
) -> Option<&'a Platform> {
    let is_asked =
        |platform: &&Platform| selection.platform.as_ref().is_none_or(|name| platform.name.eq_ignore_ascii_case(name));
    let mut matching = Vec::new();
    for platform in suite.platforms.iter().filter(is_asked) {
        if !scope::knows_all(facts, &platform.when_mentions, errors) {
            continue;
        }
        match errors.keep(mismatch(platform, facts)) {
            Some(None) => matching.push(platform),
            Some(Some(why)) if selection.platform.is_some() => {
                let message = format!("this machine is not of the platform `{}`", platform.name);
                let remedy = "leave `--platform` out; `tb-suite machine` shows the hardware";
                errors.push(Diagnostic::new(message, remedy).note(why).at(&platform.span));
            }
            _ => {}
        }
    }
    let bases: Vec<&String> = matching.iter().flat_map(|platform| &platform.bases).collect();
    matching.retain(|platform| !bases.contains(&&platform.name));
    if let [_, second, ..] = matching[..] {
        let names = joined(matching.iter().map(|platform| &platform.name), ", ");
        let remedy = "choose one with `--platform`, or narrow their `when`";
        errors.refuse(&second.span, format!("several platforms match this machine: {names}"), remedy);
    }
    matching.first().copied()
}

/// The name of the shipped platform that a machine matches.
pub fn shipped_for(machine: &Machine) -> Option<String> {
    let (mut errors, folder) = (Diagnostics::default(), SHIPPED.get_dir(PLATFORMS)?);
    let sources =
        folder.files().map(|file| Source::new(file.path().to_string_lossy(), file.contents_utf8().unwrap_or("")));
    let suite = Suite { platforms: read_platforms(&sources.collect::<Vec<_>>(), &mut errors), ..Suite::default() };
    choose(&suite, &super::facts::facts(machine), &Selection::default(), &mut errors).map(|found| found.name.clone())
}

/// Raises the limits of the runs of one test, whose ids all start with `test`. A higher `min` stays.
pub fn apply_floors<'r>(floors: &[CaseFloor], test: &str, runs: impl Iterator<Item = &'r mut Run>) {
    let may_apply = |floor: &&CaseFloor| {
        let literal = floor.cases.split(['*', '?']).next().unwrap_or_default();
        literal.starts_with(test) || test.starts_with(literal)
    };
    let floors: Vec<_> = floors.iter().filter(may_apply).map(|floor| (floor, WildMatch::new(&floor.cases))).collect();
    for Run { id, transfers, .. } in runs.filter(|_| !floors.is_empty()) {
        for (CaseFloor { bytes, min, .. }, _) in floors.iter().filter(|(_, glob)| glob.matches(id)) {
            for transfer in
                transfers.iter_mut().filter(|transfer| transfer.unit() == Unit::GbPerS && transfer.bytes == *bytes)
            {
                if transfer.expect.min.as_ref().is_none_or(|stated| stated.value < min.value) {
                    // A source stays only where it is that of a target.
                    let source = transfer.expect.source.clone().filter(|_| transfer.expect.target.is_some());
                    transfer.expect = Arc::new(Limits { min: Some(min.clone()), source, ..(*transfer.expect).clone() });
                }
            }
        }
    }
}

pub fn check_name(suites: &[&Suite], selection: &Selection) -> Result<(), Diagnostic> {
    let names = || suites.iter().flat_map(|suite| &suite.platforms).map(|platform| platform.name.as_str());
    match &selection.platform {
        Some(name) if !names().any(|known| known.eq_ignore_ascii_case(name)) => {
            Err(Diagnostic::unknown("platform", name, names()).note("platforms are the files in a suite's `platforms`"))
        }
        _ => Ok(()),
    }
}

/// The failing case of a host that lacks something. `scenario` is any of the suite, and serves to rerun it.
pub fn unmet(platform: &Platform, scenario: &Scenario, scope: &Bindings) -> Result<Option<Run>, Diagnostic> {
    let mut reasons = Vec::new();
    for requirement in &platform.requirements {
        if !requirement.holds(scope)? {
            reasons.push(match &requirement.stated_reason {
                Some(text) => format!("{} ({})", text.get(scope)?, requirement.span.place()),
                None => requirement.why_false(scope),
            });
        }
    }
    let (path, file, name) = (scenario.path.clone(), PLATFORMS.to_owned(), platform.name.clone());
    let origin = Arc::new(Origin { path, file, name, ..Origin::default() });
    let unmet = (!reasons.is_empty()).then(|| Unmet::Require(joined(reasons, "; ")));
    Ok(unmet.map(|unmet| Run::without_transfers(origin.id(), origin, Some(unmet))))
}
