//! Tells a file of the suite as some release shipped it from one that its user has changed.

use std::path::Path;

pub const SCHEMA_FILE: &str = "scenario.schema.json";
/// The checksum and the path of every version of every file.
const RELEASED: &str = include_str!("released.txt");

fn versions() -> impl Iterator<Item = (&'static str, &'static Path)> {
    RELEASED.lines().filter_map(|line| line.split_once(' ')).map(|(sum, path)| (sum, Path::new(path)))
}

/// Each once or more.
pub fn paths() -> impl Iterator<Item = &'static Path> {
    versions().map(|(_, path)| path)
}

/// Without the line that leads editors to the schema, and without blank lines at the end.
fn checksum(text: &str) -> String {
    let text = if text.starts_with("#:schema ") { text.split_once('\n').map_or("", |(_, rest)| rest) } else { text };
    format!("{:08x}", crc32fast::hash(text.trim_end().as_bytes()))
}

/// If a text is as released, what follows that: nothing, or the waivers that were added to `suite.toml`.
pub fn additions<'a>(path: &Path, text: &'a str) -> Option<&'a str> {
    let is_released = |end: &usize| {
        let sum = checksum(&text[..*end]);
        versions().any(|version| version == (sum.as_str(), path))
    };
    // Comments may stand above the first waiver.
    let waivers = text.find("\n[[waiver]]").filter(|_| path == Path::new("suite.toml")).into_iter().flat_map(|first| {
        let comments = text[..=first].rmatch_indices('\n').map(|(at, _)| at + 1);
        comments.take_while(move |at| text[*at..=first].lines().all(|line| line.is_empty() || line.starts_with('#')))
    });
    let end = waivers.chain([text.len()]).find(is_released)?;
    Some(&text[text[..end].trim_end().len()..]).map(|rest| if rest.trim().is_empty() { "" } else { &rest[1..] })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_shipped_file_is_listed() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("scenarios");
        let files = walkdir::WalkDir::new(&root).sort_by_file_name().into_iter().flatten();
        let unlisted = files.filter_map(|file| {
            let (text, path) = (std::fs::read_to_string(file.path()).ok()?, file.path().strip_prefix(&root).ok()?);
            additions(path, &text).is_none().then(|| format!("{} {}\n", checksum(&text), path.display()))
        });
        let unlisted: String = unlisted.collect();
        assert!(unlisted.is_empty(), "add to src/scenario/released.txt:\n{unlisted}");
    }
}
