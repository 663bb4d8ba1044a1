//! Reading `/sys` and `/proc`, where any file may be absent or malformed.

use std::path::{Path, PathBuf};
use std::str::FromStr;

/// A path below `/sys`, or below `TB_SUITE_SYSFS` where a container mounts the host's elsewhere.
pub fn path(below: &str) -> PathBuf {
    super::environment::variable("TB_SUITE_SYSFS").map_or_else(|| PathBuf::from("/sys"), PathBuf::from).join(below)
}

pub fn text(path: impl AsRef<Path>) -> Option<String> {
    std::fs::read_to_string(path).ok().map(|text| text.trim().to_owned())
}

/// The first word of a file.
pub fn value<T: FromStr>(path: impl AsRef<Path>) -> Option<T> {
    text(path)?.split_whitespace().next()?.parse().ok()
}

pub fn hex(path: impl AsRef<Path>) -> Option<u32> {
    u32::from_str_radix(text(path)?.trim_start_matches("0x"), 16).ok()
}

/// The word after `key`, in text of the form `key value` or `key: value unit`.
pub fn field<T: FromStr>(text: &str, key: &str) -> Option<T> {
    text.split_whitespace().skip_while(|word| word.trim_end_matches(':') != key).nth(1)?.parse().ok()
}

/// The numbers of a list such as `0-3,8`.
pub fn numbers(list: &str) -> Vec<usize> {
    const MOST: usize = 1 << 16;
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some(first.parse::<usize>().ok()?..=last.parse::<usize>().ok()?.min(MOST))
    };
    list.split(',').filter_map(range).flatten().collect()
}

/// A folder's entries with their names, sorted.
pub fn entries(folder: impl AsRef<Path>) -> Vec<(String, PathBuf)> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut entries: Vec<_> =
        entries.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path())).collect();
    entries.sort();
    entries
}

/// The folders of this process's cgroup and its ancestors, under either version of cgroups.
pub fn cgroups(controller: &str) -> Vec<PathBuf> {
    let memberships = text("/proc/self/cgroup").unwrap_or_default();
    let folders = memberships.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let applies = controllers.is_empty() || controllers.split(',').any(|name| name == controller);
        let mount = path("fs/cgroup").join(controllers);
        applies.then(|| {
            Path::new(group.trim_start_matches('/')).ancestors().map(|group| mount.join(group)).collect::<Vec<_>>()
        })
    });
    folders.flatten().collect()
}
