//! Takes out of a text whatever could name a host, a person or one piece of hardware.

use std::cmp::Reverse;
use std::path::Path;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

const HIDDEN: &str = "<hidden>";
/// Paths that start so are the same on every host.
const SYSTEM_PATHS: [&str; 6] = ["/dev/", "/lib", "/opt/rocm", "/proc/", "/sys/", "/usr/"];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is a constant")
}

static PATH: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(^|[\s"'`=:,(])(/[^\s"'`:,;)]+)"#));
/// UUIDs, other long numbers in hex, and network addresses.
static IDENTIFIER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\b(GPU|MIG)-[0-9a-f][0-9a-f-]*\b|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{12,}|\b\d{1,3}(\.\d{1,3}){3}\b|[0-9a-f]{0,4}(:[0-9a-f]{0,4}){3,}",
    )
});

pub struct Redactor {
    /// Longest first, so that no part of one is left when another lies within it.
    secrets: Vec<String>,
}

fn is_system_path(path: &str) -> bool {
    SYSTEM_PATHS.iter().any(|start| path.starts_with(start)) && !path.starts_with("/dev/disk/")
}

impl Redactor {
    /// `paths` are those that the user named, which may be relative or hold blanks.
    pub fn new<'a>(host: &str, paths: impl Iterator<Item = &'a Path>) -> Self {
        let variable = |name| std::env::var(name).ok();
        let home = variable("HOME").unwrap_or_default();
        let users = ["USER", "LOGNAME", "SUDO_USER"].into_iter().filter_map(variable);
        let hosts = [host, host.split('.').next().unwrap_or(host)];
        let owner_of_home = home.rsplit('/').next().unwrap_or_default();
        let paths = paths.map(|path| path.display().to_string()).filter(|path| !is_system_path(path));
        let mut secrets: Vec<String> =
            hosts.into_iter().chain([owner_of_home]).map(str::to_owned).chain(users).chain(paths).collect();
        secrets.retain(|secret| secret.contains(char::is_alphanumeric));
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        Self { secrets }
    }

    /// With further names that must go.
    pub fn hiding(mut self, names: impl Iterator<Item = String>) -> Self {
        let names = names.flat_map(|name| [name.split('.').next().map(str::to_owned), Some(name)]).flatten();
        self.secrets.extend(names.filter(|name| name.contains(char::is_alphanumeric)));
        self.secrets.sort_by_key(|secret| Reverse(secret.len()));
        self
    }

    pub fn redact(&self, text: &str) -> String {
        let text = self.secrets.iter().fold(text.to_owned(), |text, secret| without_word(&text, secret));
        let text = PATH.replace_all(&text, |found: &Captures<'_>| {
            let (before, path) = (&found[1], &found[2]);
            match path.rsplit('/').next().filter(|file| file.starts_with("lib") && file.contains(".so")) {
                _ if is_system_path(path) => found[0].to_owned(),
                Some(library) => format!("{before}{HIDDEN}/{library}"),
                None => format!("{before}{HIDDEN}"),
            }
        });
        IDENTIFIER.replace_all(&text, HIDDEN).into_owned()
    }
}

/// A short name, such as `al`, is left where it is only a part of a longer word.
fn without_word(text: &str, word: &str) -> String {
    const LONGEST_SHORT_NAME: usize = 5;
    let (mut kept, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices(word) {
        let end = start + word.len();
        let is_within_word =
            text[..start].ends_with(char::is_alphanumeric) || text[end..].starts_with(char::is_alphanumeric);
        if word.len() > LONGEST_SHORT_NAME || !is_within_word {
            kept.extend([&text[copied..start], HIDDEN]);
            copied = end;
        }
    }
    kept + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_paths_and_serial_numbers_go_and_the_rest_stays() {
        let redactor = Redactor { secrets: ["Ann Lee", "node17", "al"].map(str::to_owned).into() };
        for (text, expected) in [
            ("6.8.0-node17custom", "6.8.0-<hidden>custom"),
            ("al cannot allocate", "<hidden> cannot allocate"),
            ("in /home/Ann Lee/rocm: absent", "in <hidden>: absent"),
            ("open /scratch/bo/lib/libhiprtc.so.7 (/home/bo)", "open <hidden>/libhiprtc.so.7 (<hidden>)"),
            ("/dev/disk/by-id/nvme-S4EWNX0R", "<hidden>"),
            ("X=\"GPU-8932f937,MIG-c7\" is set", "X=\"<hidden>,<hidden>\" is set"),
            ("8932f937-d72c-4106-c12f-20bd9faed9f6", "<hidden>"),
            ("rocex0002c90300a1b2c3 at 10.1.2.3, fe80::2:c903:a1", "rocex<hidden> at <hidden>, <hidden>"),
        ] {
            assert_eq!(redactor.redact(text), expected);
        }
        let harmless = "0000:25:00.0, 64 GB/s, /dev/kfd, /opt/rocm-7.1.0/lib, gfx942:sramecc+:xnack-, 0x4a7fc0de";
        assert_eq!(redactor.redact(harmless), harmless);
    }
}
