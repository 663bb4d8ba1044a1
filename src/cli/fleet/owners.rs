//! Tells which host a file belongs to, when the file cannot be read.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use regex_lite::Regex;

use crate::judge::fleet::{Digest, HostList};

/// Results name their host in their first line.
const BYTES_SEARCHED: u64 = 4096;

/// Names from paths count only if they are known to be hosts' names, since they go into `drain.txt`.
pub struct OwnerFinder<'a> {
    list: &'a HostList,
    host_field: Regex,
    /// The depths in a path at which every readable file has its host's name.
    depths: HashSet<usize>,
}

/// The file's name without `.json`, and then those of its folders, from the inside out.
fn names_in(path: &Path) -> impl Iterator<Item = &str> {
    let names = path.iter().rev().map(|name| name.to_str().unwrap_or_default());
    names.map(|name| name.strip_suffix(".json").unwrap_or(name))
}

impl<'a> OwnerFinder<'a> {
    pub fn new(list: &'a HostList, readable: &[(&Path, Digest)]) -> Self {
        let depths = readable.iter().map(|(path, digest)| {
            let own = HostList::new([digest.header.host.clone()]);
            names_in(path).enumerate().filter(|(_, name)| own.find(name).is_some()).map(|(depth, _)| depth).collect()
        });
        let depths = depths.reduce(|all: HashSet<usize>, own| &all & &own).unwrap_or_default();
        Self { list, depths, host_field: Regex::new(r#""host"\s*:\s*"([^"\\]+)""#).expect("a fixed expression") }
    }

    pub fn owner(&self, path: &Path) -> Option<String> {
        let is_host = |(depth, name): &(usize, &str)| self.depths.contains(depth) || self.list.find(name).is_some();
        let by_path = || names_in(path).enumerate().find(is_host).map(|(_, name)| name.to_owned());
        self.stated_in(path).or_else(by_path)
    }

    /// A file that was cut off still has its beginning.
    fn stated_in(&self, path: &Path) -> Option<String> {
        let (file, mut beginning) = (path.is_file().then(|| File::open(path).ok())??, Vec::new());
        file.take(BYTES_SEARCHED).read_to_end(&mut beginning).ok()?;
        Some(self.host_field.captures(&String::from_utf8_lossy(&beginning))?[1].to_owned())
    }
}
