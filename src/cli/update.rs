//! `tb-suite init --update`

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use itertools::Itertools;

use super::exit::Exit;
use super::output::print_lines;
use crate::diagnostic::{Diagnostic, explain};
use crate::input;
use crate::model::case::Run;
use crate::model::counted;
use crate::model::identity::pairing;
use crate::model::selection::Selection;
use crate::model::signals::Signals;
use crate::pipeline::folder::replace_file;
use crate::pipeline::plan_files;
use crate::scenario::released::{self, SCHEMA_FILE};
use crate::scenario::{SHIPPED, machine_file};

/// The runs of a suite on each shipped machine, by the machine's number and their ids.
type Plans = BTreeMap<(usize, String), Run>;

fn plans(dir: &Path) -> Result<Plans> {
    let (machines, mut all) = (SHIPPED.get_dir("machines").into_iter().flat_map(|folder| folder.files()), Plans::new());
    for (number, file) in machines.enumerate() {
        let (machine, _) =
            machine_file::shipped_machine(&file.path().file_stem().unwrap_or_default().to_string_lossy())?;
        let runs = plan_files(&[dir.to_owned()], &machine, &Selection::default(), &Signals::default())?.runs;
        all.extend(runs.into_iter().filter(|run| run.unmet.is_none()).map(|run| ((number, run.id.clone()), run)));
    }
    Ok(all)
}

/// The widest globs that match only cases which are new, gone, or no longer comparable.
fn changed_cases(old: &Plans, new: &Plans) -> BTreeSet<String> {
    let is_same = |key| old.get(key).zip(new.get(key)).is_some_and(|(old, new)| pairing(old, new).is_ok());
    let changed: BTreeMap<&str, &Run> =
        old.iter().chain(new).filter(|(key, _)| !is_same(*key)).map(|(_, run)| (run.id.as_str(), run)).collect();
    let same: BTreeSet<&str> = new.values().map(|run| run.id.as_str()).filter(|id| !changed.contains_key(id)).collect();
    let is_free = |start: &String| same.range(start.as_str()..).next().is_none_or(|id| !id.starts_with(start));
    let globs = changed.values().map(|Run { id, test, .. }| {
        let folders = test.file.match_indices('/').map(|(at, _)| test.file[..=at].to_owned());
        let axes = id.match_indices(['[', ',']).map(|(at, _)| id[..=at].to_owned());
        let mut starts = folders.chain([format!("{}/", test.file)]).chain(axes);
        starts.find(is_free).map_or(id.clone(), |start| start + "*")
    });
    globs.collect()
}

fn accepting(dir: &str, old: &Plans, new: &Plans) -> Result<Vec<String>> {
    let globs = changed_cases(old, new);
    let filters =
        globs.iter().map(|glob| Ok(format!(" --filter {}", shlex::try_quote(glob)?))).collect::<Result<String>>()?;
    let measures_any = new.iter().any(|(key, run)| old.get(key).is_none_or(|old| pairing(old, run).is_err()));
    let run = format!("tb-suite run {dir} --repeat 5{}", if measures_any { &filters } else { "" });
    let update =
        format!("tb-suite baseline update reports/latest --to baseline.json --prune --reason 'new suite'{filters}");
    Ok(match globs.is_empty() {
        true => vec!["No case has changed, so baselines and histories still hold.".to_owned()],
        false => vec![
            "To accept the cases that are new, gone or changed, run this on each host:".to_owned(),
            format!("  {run} && {update}"),
        ],
    })
}

/// What became of each file, by what is said of it.
#[derive(Default)]
struct Changes {
    files: BTreeMap<&'static str, Vec<String>>,
    differences: Vec<String>,
}

impl Changes {
    /// `shipped` is absent for a file that only earlier releases had.
    fn update(&mut self, dir: &Path, name: &Path, shipped: Option<&str>) -> Result<()> {
        let (path, label) = (dir.join(name), name.display().to_string());
        let own = path
            .exists()
            .then(|| input::read_written(&path))
            .transpose()?
            .map(|source| source.text.replace("\r\n", "\n"));
        let added = own.as_deref().and_then(|own| released::additions(name, own));
        let (what, text) = match (own.as_deref(), shipped, added) {
            (None, None, _) => return Ok(()),
            (None, Some(text), _) => ("Added", Some(text.to_owned())),
            (Some(own), Some(text), added) if own == [text, added.unwrap_or("")].concat() => return Ok(()),
            (Some(_), Some(text), _) if name == Path::new(SCHEMA_FILE) => ("Replaced", Some(text.to_owned())),
            (Some(_), Some(text), Some(waivers)) => ("Replaced", Some([text, waivers].concat())),
            (Some(_), None, Some(_)) => ("Removed", None),
            (Some(own), text, None) => {
                let difference = similar::TextDiff::from_lines(own, text.unwrap_or(""));
                let difference = difference
                    .unified_diff()
                    .header(&format!("{label}, yours"), &format!("{label}, shipped"))
                    .to_string();
                self.differences.extend(difference.lines().map(str::to_owned).chain([String::new()]));
                self.files.entry("Kept, since you have changed them:").or_default().push(label);
                return Ok(());
            }
        };
        let done = text.map_or_else(|| std::fs::remove_file(&path), |text| replace_file(&path, text.as_bytes()));
        self.files.entry(what).or_default().push(label);
        done.with_context(|| format!("cannot write {}", path.display()))
    }
}

/// `argument` is the folder as a command names it.
pub fn update(dir: &Path, argument: &str, shipped: Vec<(PathBuf, String)>) -> Result<Exit> {
    if !dir.join("suite.toml").is_file() {
        let message = format!("{} has no `suite.toml`, so it holds no suite to update", dir.display());
        bail!(Diagnostic::new(message, "name the folder that `init` wrote, or leave `--update` out"));
    }
    let (old, mut changes, shipped) = (plans(dir), Changes::default(), BTreeMap::from_iter(shipped));
    for name in shipped.keys().map(PathBuf::as_path).chain(released::paths().map(|path| -> &Path { path })).unique() {
        changes.update(dir, name, shipped.get(name).map(String::as_str))?;
    }
    let files = changes.files.iter().map(|(what, names)| match what.strip_suffix(':') {
        Some(what) => format!("{what}: {}", names.join(", ")),
        None => format!("{what} {}: {}", counted(names.len(), "file"), names.join(", ")),
    });
    let (closing, exit) = match (old, plans(dir)) {
        (_, Err(error)) => {
            let advice = "The suite cannot be planned as it is now. Carry the differences above over to your files.";
            (explain(&error).lines().take(20).chain([advice]).map(str::to_owned).collect(), Exit::Failed)
        }
        (Err(_), Ok(_)) => {
            (vec!["The suite could not be planned before, so no case is named as changed.".to_owned()], Exit::Passed)
        }
        (Ok(old), Ok(new)) => (accepting(argument, &old, &new)?, Exit::Passed),
    };
    let none = changes.files.is_empty().then(|| "Every file is up to date.".to_owned());
    print_lines(itertools::chain!(changes.differences.clone(), files, none, closing)).map(|()| exit)
}
