//! JUnit's elements, in which users' text stays text.

use std::io;

use anyhow::Result;
use quick_xml::Writer;
use quick_xml::events::{BytesCData, BytesDecl, Event};

use crate::diagnostic::printable;
use crate::model::joined;
use crate::model::verdict::Gate;

type Xml = Writer<Vec<u8>>;

#[derive(Default)]
pub struct TestSuite {
    pub name: String,
    pub host: Option<String>,
    /// RFC 3339
    pub started: Option<String>,
    pub cases: Vec<TestCase>,
    pub output: Vec<String>,
}

#[derive(Default)]
pub struct TestCase {
    pub name: String,
    pub classname: String,
    /// GitLab links to it.
    pub file: Option<String>,
    pub seconds: f64,
    pub objection: Option<Objection>,
    pub output: Vec<String>,
}

/// Why a case did not pass. With a green gate, it was skipped.
pub struct Objection {
    pub gate: Gate,
    pub kind: &'static str,
    pub message: String,
    pub lines: Vec<String>,
}

impl TestCase {
    /// Stands for all that an incomplete run did not do.
    pub fn incomplete(why: &str) -> Self {
        let (message, lines) = (why.lines().next().unwrap_or(why).to_owned(), why.lines().map(str::to_owned).collect());
        let objection = Some(Objection { gate: Gate::Error, kind: "incomplete", message, lines });
        Self { name: "incomplete".to_owned(), classname: "tb-suite".to_owned(), objection, ..Self::default() }
    }
}

/// The schema of Jenkins's xUnit plugin refuses a time with more than three decimals.
fn time(seconds: f64) -> Option<String> {
    Some(format!("{:.3}", seconds.clamp(0.0, 1e9) + 0.0))
}

/// Attributes without a value are left out. Characters that XML forbids are spelled out.
fn element(
    xml: &mut Xml,
    name: &str,
    attributes: &[(&str, Option<String>)],
    content: impl FnOnce(&mut Xml) -> io::Result<()>,
) -> io::Result<()> {
    let mut element = xml.create_element(name);
    for (key, value) in attributes.iter().filter_map(|(key, value)| Some((*key, printable(value.as_ref()?)))) {
        element = element.with_attribute((key, value.as_str()));
    }
    element.write_inner_content(content).map(drop)
}

fn text(xml: &mut Xml, lines: &[String]) -> io::Result<()> {
    let text = joined(lines.iter().map(|line| printable(line)), "\n");
    BytesCData::escaped(&text).try_for_each(|part| xml.write_event(Event::CData(part)))
}

fn output(xml: &mut Xml, lines: &[String]) -> io::Result<()> {
    if lines.is_empty() { Ok(()) } else { element(xml, "system-out", &[], |xml| text(xml, lines)) }
}

fn test_case(xml: &mut Xml, case: TestCase) -> io::Result<()> {
    let attributes = [
        ("name", Some(case.name)),
        ("time", time(case.seconds)),
        ("classname", Some(case.classname)),
        ("file", case.file),
    ];
    element(xml, "testcase", &attributes, |xml| {
        if let Some(Objection { gate, kind, message, lines }) = case.objection {
            let name = match gate {
                Gate::Green => "skipped",
                Gate::Error => "error",
                Gate::Failure => "failure",
            };
            element(xml, name, &[("type", Some(kind.to_owned())), ("message", Some(message))], |xml| {
                text(xml, &lines)
            })?;
        }
        output(xml, &case.output)
    })
}

fn test_suite(xml: &mut Xml, number: usize, suite: TestSuite) -> io::Result<()> {
    let count = |gate| {
        let objections = suite.cases.iter().flat_map(|case| &case.objection);
        Some(objections.filter(|objection| objection.gate == gate).count().to_string())
    };
    let attributes = [
        ("id", Some(number.to_string())),
        ("name", Some(suite.name.clone())),
        ("package", Some(format!("testsuite/{}", suite.name))),
        ("tests", Some(suite.cases.len().to_string())),
        ("errors", count(Gate::Error)),
        ("failures", count(Gate::Failure)),
        ("skipped", count(Gate::Green)),
        ("hostname", suite.host),
        ("timestamp", suite.started),
        ("time", time(suite.cases.iter().map(|case| case.seconds).sum())),
    ];
    element(xml, "testsuite", &attributes, |xml| {
        suite.cases.into_iter().try_for_each(|case| test_case(xml, case))?;
        output(xml, &suite.output)
    })
}

pub fn document(suites: impl IntoIterator<Item = TestSuite>) -> Result<Vec<u8>> {
    let mut xml = Writer::new(Vec::new());
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("utf-8"), None)))?;
    element(&mut xml, "testsuites", &[], |xml| {
        suites.into_iter().enumerate().try_for_each(|(number, suite)| test_suite(xml, number, suite))
    })?;
    xml.get_mut().push(b'\n');
    Ok(xml.into_inner())
}
