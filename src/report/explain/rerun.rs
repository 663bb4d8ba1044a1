//! The command that measures a case again, and judges it against the same things.

use itertools::Itertools;

use crate::diagnostic::is_unprintable;
use crate::figures::Figures;
use crate::figures::Header;
use crate::judge::FamilyVerdict;
use crate::judge::findings::{CaseVerdict, Finding};
use crate::model::case::{Origin, Run};
use crate::model::joined;
use crate::model::margin::LimitKey;
use crate::model::verdict::Mark;

/// With more, a command names whole tests in place of cases, and then whole files.
const MOST_FILTERS: usize = 4;

pub struct RerunCommand {
    flags: Vec<String>,
    /// How many to launch it on, if it needs a launcher.
    ranks: Option<usize>,
    /// For a case whose file may be gone.
    folders: Vec<String>,
}

/// One word for a POSIX shell. A word with control characters uses `$'...'`, which keeps them off the terminal.
pub fn quoted(word: &str) -> String {
    if !word.contains(is_unprintable) {
        return shlex::try_quote(word).map_or_else(|_| word.to_owned(), String::from);
    }
    let escaped = word.bytes().map(|byte| match byte {
        b' '..=b'~' if byte != b'\'' && byte != b'\\' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    });
    format!("$'{}'", joined(escaped, ""))
}

/// A path that cannot be taken for a flag.
fn path_word(path: &str) -> String {
    quoted(&if path.is_empty() || path.starts_with('-') { format!("./{path}") } else { path.to_owned() })
}

/// `--flag value`, or `--flag=value` where the value could be taken for a flag.
pub fn flag_words(flag: &str) -> String {
    match flag.split_once('=') {
        Some((name, value)) if !value.starts_with('-') => format!("{} {}", quoted(name), quoted(value)),
        _ => quoted(flag),
    }
}

impl RerunCommand {
    /// `flags` follow those of the header.
    pub fn new(header: &Header, flags: &[String]) -> Self {
        Self {
            flags: [&header.flags, flags].concat(),
            ranks: Some(header.machine.hosts.len()).filter(|ranks| *ranks > 1 && !header.simulated),
            folders: header.coverage.folders.iter().map(|folder| folder.path.clone()).collect(),
        }
    }

    fn line<'a>(&self, paths: impl IntoIterator<Item = &'a String>, globs: &[String]) -> String {
        let filters = globs.iter().map(|glob| flag_words(&format!("--filter={}", glob.replace(is_unprintable, "?"))));
        let words = paths.into_iter().map(|path| path_word(path)).chain(filters);
        let words = words.chain(self.flags.iter().map(|flag| flag_words(flag))).join(" ");
        format!("tb-suite run {words}{}", self.ranks.map_or(String::new(), |ranks| format!("  # on {ranks} ranks")))
    }

    pub fn for_cases<'a>(&self, cases: impl Iterator<Item = (&'a Origin, &'a str)> + Clone) -> String {
        let ids = cases.clone().map(|(_, id)| id.to_owned()).unique().collect_vec();
        let tests = cases.clone().map(|(test, _)| format!("{}*", test.id())).unique().collect_vec();
        let globs = [ids, tests].into_iter().find(|globs| globs.len() <= MOST_FILTERS).unwrap_or_default();
        self.line(cases.map(|(test, _)| &test.path).unique(), &globs)
    }

    pub fn for_family(&self, family: &FamilyVerdict, table: &Figures) -> String {
        let runs = family.moved.iter().map(|(place, _)| &table.runs[*place].run);
        self.for_cases(runs.map(|run| (&*run.test, run.id.as_str())))
    }

    pub fn for_case(&self, test: &Origin, id: &str) -> String {
        self.line([&test.path], &[id.to_owned()])
    }

    /// Any case shows what a host lacks, so this measures the first one, once.
    fn for_platform(&self, run: &Run, table: &Figures) -> String {
        let is_brief = |flag: &&String| !flag.starts_with("--duration=") && !flag.starts_with("--repeat=");
        let once = Self { flags: self.flags.iter().filter(is_brief).cloned().collect(), folders: Vec::new(), ..*self };
        match table.cases().find(|(_, case)| !case.run.transfers.is_empty()) {
            Some((_, first)) => once.for_case(&first.run.test, &first.run.id),
            None => once.line([&run.test.path], &[]),
        }
    }

    pub fn for_run(&self, run: &Run, case: &CaseVerdict<'_>, table: &Figures) -> String {
        if case.marks.contains(&Mark::Missing) && !self.folders.is_empty() {
            return self.line(&self.folders, &[format!("{}/*", run.test.file)]);
        }
        if run.is_of_platform() {
            return self.for_platform(run, table);
        }
        // A NIC's counterpart may stand in another file.
        let missed = case.findings.iter().filter_map(Finding::failed_limit).map(|miss| miss.demand);
        let others = missed.filter(|demand| demand.key == LimitKey::Counterparts);
        let paths = others.map(|demand| &table.runs[demand.other.0].run.test.path);
        self.line([&run.test.path].into_iter().chain(paths).unique(), std::slice::from_ref(&run.id))
    }
}
