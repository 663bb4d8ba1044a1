//! Errors in users' input: what is wrong, where, and how to mend it.

use std::collections::HashSet;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use itertools::Itertools;
use strum::VariantNames;

/// Beyond this many, errors are only counted, so that a file of garbage is refused quickly.
const MOST_SHOWN: usize = 200;
const LONGEST_MESSAGE: usize = 600;

/// The text of one input file.
#[derive(Debug)]
pub struct Source {
    pub path: String,
    pub text: String,
    line_starts: OnceLock<Vec<usize>>,
}

impl Source {
    pub fn new(path: impl Into<String>, text: impl Into<String>) -> Arc<Self> {
        Arc::new(Self { path: path.into(), text: text.into(), line_starts: OnceLock::new() })
    }

    pub fn span(self: &Arc<Self>, range: Range<usize>) -> Span {
        let start = self.text.floor_char_boundary(range.start);
        Span { source: self.clone(), range: start..self.text.ceil_char_boundary(range.end).max(start) }
    }

    /// The span of one character, given a line and a byte column that both count from 1.
    pub fn position(self: &Arc<Self>, line: usize, column: usize) -> Span {
        let line_start = self.line_starts().get(line.saturating_sub(1)).copied().unwrap_or(self.text.len());
        let start = line_start + column.saturating_sub(1);
        self.span(start..start + 1)
    }

    fn line_starts(&self) -> &[usize] {
        self.line_starts
            .get_or_init(|| std::iter::once(0).chain(self.text.match_indices('\n').map(|(at, _)| at + 1)).collect())
    }
}

#[derive(Debug, Clone)]
pub struct Span {
    pub source: Arc<Source>,
    pub range: Range<usize>,
}

impl Span {
    pub fn text(&self) -> &str {
        &self.source.text[self.range.clone()]
    }

    /// A part of this span, counted from its start.
    pub fn part(&self, part: Range<usize>) -> Span {
        self.source.span(self.range.start + part.start..self.range.start + part.end)
    }

    fn line(&self) -> usize {
        self.source.line_starts().partition_point(|&start| start <= self.range.start)
    }

    /// The offset and the text of the line on which it starts.
    pub fn first_line(&self) -> (usize, &str) {
        let start = self.source.line_starts()[self.line() - 1];
        (start, self.source.text[start..].lines().next().unwrap_or(""))
    }

    /// `path:line`
    pub fn place(&self) -> String {
        format!("{}:{}", self.source.path, self.line())
    }
}

/// It displays as one line, for where there is no file to quote.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{}; {}", shortened(&.0.message), shortened(&.0.remedy))]
pub struct Diagnostic(Box<DiagnosticParts>);

#[derive(Debug, Clone)]
struct DiagnosticParts {
    message: String,
    remedy: String,
    span: Option<Span>,
    notes: Vec<String>,
}

impl Diagnostic {
    pub fn new(message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self(Box::new(DiagnosticParts {
            message: message.into(),
            remedy: remedy.into(),
            span: None,
            notes: Vec::new(),
        }))
    }

    /// A name that is none of the `known` ones. The remedy offers the nearest, or else all.
    pub fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<&str> = known.into_iter().collect();
        let typed: String = name.chars().take(64).collect::<String>().to_lowercase();
        let nearest = known.iter().map(|known| (strsim::damerau_levenshtein(&typed, known), known)).min();
        let remedy = match nearest {
            Some((distance, nearest)) if distance <= typed.len().div_ceil(3) => format!("did you mean `{nearest}`?"),
            Some(_) => format!("use one of: {}", known.join(", ")),
            None => "none is defined; define it or remove this".to_owned(),
        };
        Self::new(format!("unknown {what} `{name}`"), remedy)
    }

    /// The variant of an enum that `name` stands for.
    pub fn choice<T: FromStr + VariantNames>(what: &str, name: &str) -> Result<T, Self> {
        name.trim().parse().map_err(|_| Self::unknown(what, name, T::VARIANTS.iter().copied()))
    }

    /// Places the error, unless it already has a place, which is then the more exact one.
    pub fn at(mut self, span: &Span) -> Self {
        self.0.span.get_or_insert_with(|| span.clone());
        self
    }

    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.0.notes.push(note.into());
        self
    }

    /// With its file and line, but without quoting them.
    pub fn in_one_line(&self) -> String {
        self.0.span.as_ref().map_or_else(|| self.to_string(), |span| format!("{}: {self}", span.place()))
    }

    fn render(&self) -> String {
        let DiagnosticParts { message, remedy, span, notes } = &*self.0;
        let mut group = Group::with_title(Level::ERROR.primary_title(shortened(message)));
        if let Some(span) = span {
            let (line, (start, text)) = (span.line(), span.first_line());
            // Far less than this is shown, and laying out a line of megabytes takes seconds.
            let text = &text[..text.floor_char_boundary(span.range.start - start + LONGEST_MESSAGE)];
            let marked = (span.range.start - start).min(text.len())..(span.range.end - start).min(text.len());
            let snippet = Snippet::source(text).line_start(line).path(printable(&span.source.path)).fold(false);
            group = group.element(snippet.annotation(AnnotationKind::Primary.span(marked)));
        }
        let notes = notes.iter().map(|note| Level::NOTE.message(shortened(note)));
        let rendered =
            Renderer::plain().render(&[group.elements(notes).element(Level::HELP.message(shortened(remedy)))]);
        rendered.lines().map(printable).join("\n")
    }
}

/// Every error found so far. A sweep meets one mistake many times; it is kept once.
#[derive(Debug, Default, thiserror::Error)]
pub struct Diagnostics {
    shown: Vec<Diagnostic>,
    seen: HashSet<(String, Range<usize>, String)>,
    overflowed: bool,
}

impl Diagnostics {
    pub fn push(&mut self, diagnostic: Diagnostic) {
        if self.shown.len() == MOST_SHOWN {
            self.overflowed = true;
            return;
        }
        let is_new = diagnostic.0.span.as_ref().is_none_or(|span| {
            self.seen.insert((span.source.path.clone(), span.range.clone(), diagnostic.0.remedy.clone()))
        });
        if is_new {
            self.shown.push(diagnostic);
        }
    }

    /// Records a mistake at this place.
    pub fn refuse(&mut self, span: &Span, message: impl Into<String>, remedy: impl Into<String>) {
        self.push(Diagnostic::new(message, remedy).at(span));
    }

    /// The value, or `None` with its error recorded, so that reading can go on.
    pub fn keep<T>(&mut self, result: Result<T, Diagnostic>) -> Option<T> {
        result.map_err(|diagnostic| self.push(diagnostic)).ok()
    }

    pub fn is_empty(&self) -> bool {
        self.shown.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.overflowed
    }

    pub fn or<T>(self, value: T) -> Result<T, Self> {
        if self.is_empty() { Ok(value) } else { Err(self) }
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = |error: &Diagnostic| error.0.span.as_ref().map(|span| (span.source.path.clone(), span.range.start));
        let in_file_order = self.shown.iter().sorted_by_key(|error| place(error));
        write!(f, "{}", in_file_order.map(Diagnostic::render).format("\n\n"))?;
        if self.overflowed {
            write!(f, "\n\nerror: stopped after {MOST_SHOWN} errors")?;
        }
        Ok(())
    }
}

/// Any error as it is printed, with the lines that it points at.
pub fn explain(error: &anyhow::Error) -> String {
    match (error.downcast_ref::<Diagnostics>(), error.downcast_ref::<Diagnostic>()) {
        (Some(diagnostics), _) => diagnostics.to_string(),
        (_, Some(diagnostic)) => diagnostic.render(),
        _ => printable(&format!("error: {error:#}")),
    }
}

/// Whether a terminal or an XML reader would act on this character instead of showing it.
pub fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// One line of users' text, with unprintable characters spelled out as escapes.
pub fn printable(text: &str) -> String {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.to_owned();
    }
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unprintable(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

fn shortened(text: &str) -> String {
    if text.len() <= LONGEST_MESSAGE {
        return printable(text);
    }
    let head = &text[..text.floor_char_boundary(LONGEST_MESSAGE / 2)];
    let tail = &text[text.ceil_char_boundary(text.len() - LONGEST_MESSAGE / 2)..];
    printable(&format!("{head}...{tail}"))
}
