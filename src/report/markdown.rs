//! Markdown in which users' text stays text, and which fits into a job summary or a comment on GitHub.

use std::fmt::Display;

use crate::diagnostic::printable;
use crate::model::joined;

/// A comment takes 65,536 characters, which is less than a job summary does.
const MOST_BYTES: usize = 60_000;
const LONGEST_TEXT: usize = 700;
const CUT: &str = "\n_The rest is left out, to fit GitHub's limit._\n";

fn shortened(text: &str) -> String {
    let end = text.floor_char_boundary(LONGEST_TEXT);
    printable(&text[..end]) + if end < text.len() { "..." } else { "" }
}

/// For anywhere but the start of a line.
pub fn text(text: &str) -> String {
    let mut escaped = String::new();
    for character in shortened(text).chars() {
        match character {
            '<' => escaped.push_str("&lt;"),
            '&' => escaped.push_str("&amp;"),
            // A space without width keeps GitHub from notifying a user or linking an issue.
            '@' | '#' => escaped.extend(["&#", &u32::from(character).to_string(), ";&#8203;"]),
            '/' if escaped.ends_with(':') => escaped.push_str("&#8203;/"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => escaped.extend(['\\', character]),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// As code where that needs no escapes.
pub fn code(code: &str) -> String {
    if code.contains(['`', '<', '|']) || code.is_empty() { text(code) } else { format!("`{}`", shortened(code)) }
}

pub struct Document {
    text: String,
    is_full: bool,
}

impl Document {
    pub fn new(title: impl ToString) -> Self {
        Self { text: format!("## {}\n\n", text(&title.to_string())), is_full: false }
    }

    /// `line` is Markdown already.
    fn line(&mut self, line: impl AsRef<str>) {
        self.is_full |= self.text.len() + line.as_ref().len() + CUT.len() >= MOST_BYTES;
        if !self.is_full {
            self.text.extend([line.as_ref(), "\n"]);
        }
    }

    /// A heading or a paragraph.
    pub fn block(&mut self, line: impl AsRef<str>) {
        self.line(format!("{}\n", line.as_ref()));
    }

    /// Of plain texts.
    pub fn list(&mut self, items: impl IntoIterator<Item = impl AsRef<str>>) {
        let length = self.text.len();
        for item in items {
            // What starts an item could otherwise start a quote, a list or a block of code.
            let item = text(item.as_ref().trim_start());
            let is_safe = item.starts_with(char::is_alphabetic);
            self.line(format!("- {}{item}", if is_safe { "" } else { "&#8203;" }));
        }
        if self.text.len() > length {
            self.line("");
        }
    }

    /// A finding, from plain texts, and the command that goes with it.
    pub fn section(&mut self, title: &str, items: impl IntoIterator<Item = String>, command: Option<&str>) {
        self.block(format!("### {}", text(title)));
        self.list(items);
        command.into_iter().for_each(|command| self.command(command));
    }

    /// A command is never shortened, since half of one would do something else.
    fn command(&mut self, command: &str) {
        if command.len() <= LONGEST_TEXT {
            let fence = "`".repeat(3.max(command.split(|other| other != '`').map(str::len).max().unwrap_or(0) + 1));
            self.block(if command.contains('<') {
                format!("Rerun: {}", text(command))
            } else {
                format!("{fence}sh\n{}\n{fence}", printable(command))
            });
        }
    }

    /// `title` is ours. The block is left out where it could be misread.
    pub fn toml(&mut self, title: &str, toml: &str) {
        if !toml.contains(['`', '<']) {
            let toml = joined(toml.lines().map(printable), "\n");
            self.block(format!("{title}:\n\n```toml\n{toml}\n```"));
        }
    }

    /// Of cells that are Markdown already.
    pub fn table(&mut self, header: &[impl Display], rows: impl IntoIterator<Item = Vec<String>>) {
        self.line(format!("| {} |\n{}|", joined(header, " | "), "|---".repeat(header.len())));
        rows.into_iter().for_each(|row| self.line(format!("| {} |", row.join(" | "))));
        self.line("");
    }

    pub fn finish(self) -> String {
        self.text + if self.is_full { CUT } else { "" }
    }
}
