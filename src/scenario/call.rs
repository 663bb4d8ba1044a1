//! The keys of `[[test.transfers]]` that make it a call of the runtime.

use super::reader::{Field, Reader};
use super::template::Bindings;
use super::tree::{Node, Table};
use crate::diagnostic::Diagnostic;
use crate::grammar::{self, MemoryPattern};
use crate::model::call::{Call, CallKind, HostMemory, Rect, Timed};
use crate::model::units::Size;

pub const KEYS: [&str; 11] =
    ["call", "steps", "host", "offset", "rect", "graph", "ipc", "pool", "timed", "threads", "processes"];
pub const STEP_KEYS: [&str; 2] = ["call", "dst"];
pub const RECT_KEYS: [&str; 5] = ["width", "height", "depth", "src_pitch", "dst_pitch"];
const MOST_STEPS: usize = 64;
/// Of threads, and of processes.
const MOST_CALLERS: u32 = 64;

pub struct StepSpec {
    pub call: Field<CallKind>,
    pub dst: Option<Field<Vec<MemoryPattern>>>,
}

pub struct CallSpec {
    /// A single call is one step, whose destination is that of the transfer.
    pub steps: Vec<StepSpec>,
    host: Option<Field<HostMemory>>,
    offset: Option<Field<Size>>,
    rect: Option<[Option<Field<Size>>; 5]>,
    switches: [Option<Field<bool>>; 3],
    timed: Option<Field<Timed>>,
    counts: [Option<Field<u32>>; 2],
}

/// A `src` or a `dst`. An empty text is no memory.
pub fn read_memory(reader: &mut Reader<'_>, node: Option<&Node>) -> Option<Field<Vec<MemoryPattern>>> {
    let dialect = reader.dialect;
    reader.list_field(node, Some(""), move |text| match text.trim() {
        "" => Ok(Vec::new()),
        locations => grammar::parse_memory(locations, dialect),
    })
}

fn parse_switch(text: &str) -> Result<bool, Diagnostic> {
    let truth = text.trim().to_ascii_lowercase().parse();
    truth.map_err(|_| Diagnostic::new(format!("`{text}` is neither true nor false"), "write one of them"))
}

fn parse_count(text: &str) -> Result<u32, Diagnostic> {
    text.trim().parse().ok().filter(|count| (1..=MOST_CALLERS).contains(count)).ok_or_else(|| {
        Diagnostic::new(format!("`{text}` is not a number of callers"), format!("write 1 to {MOST_CALLERS}"))
    })
}

impl StepSpec {
    fn read(reader: &mut Reader<'_>, table: Table<'_>) -> Option<Self> {
        let call = reader.field(table.get("call"), |text| Diagnostic::choice("call", text));
        let dst = read_memory(reader, table.get("dst"));
        Some(Self { call: call?, dst })
    }

    fn read_list(reader: &mut Reader<'_>, steps: &Node, transfer: Table<'_>) -> Vec<Self> {
        for key in STEP_KEYS {
            if let Some(node) = transfer.get(key) {
                reader.errors.refuse(&node.span, format!("`{key}` stands beside `steps`"), "move it into a step");
            }
        }
        if !(1..=MOST_STEPS).contains(&steps.items().len()) {
            let remedy = "write a list such as `[{ call = \"copy_async\", dst = \"G0\" }]`";
            reader.errors.refuse(&steps.span, format!("`steps` needs 1 to {MOST_STEPS} steps"), remedy);
        }
        let steps = steps.items().iter().take(MOST_STEPS).filter_map(|node| {
            let table = reader.table(node, "a step", &STEP_KEYS);
            table.require(node, "this step", &[("call", "\"copy_async\"")], reader.errors);
            Self::read(reader, table)
        });
        steps.collect()
    }
}

impl CallSpec {
    /// `None` for a transfer that is no call.
    pub fn read(reader: &mut Reader<'_>, table: Table<'_>) -> Option<Self> {
        let steps = match (table.get("steps"), table.get("call")) {
            (Some(steps), _) => StepSpec::read_list(reader, steps, table),
            (None, Some(_)) => Vec::from_iter(StepSpec::read(reader, table)),
            (None, None) => {
                let (key, node) = KEYS.iter().find_map(|key| Some((key, table.get(key)?)))?;
                reader.errors.refuse(
                    &node.span,
                    format!("only a call takes `{key}`"),
                    "add `call = \"copy\"`, or remove it",
                );
                return None;
            }
        };
        for (key, other) in [("probe", "call"), ("probe", "steps"), ("size", "rect")] {
            if let Some((node, _)) = table.get(key).zip(table.get(other)) {
                reader.errors.refuse(&node.span, format!("`{key}` stands beside `{other}`"), "keep one");
            }
        }
        let rect = table.get("rect").map(|node| {
            let table = reader.table(node, "`rect`", &RECT_KEYS);
            table.require(node, "this `rect`", &[("width", "1024"), ("height", "64")], reader.errors);
            RECT_KEYS.map(|key| reader.field(table.get(key), str::parse::<Size>))
        });
        Some(Self {
            steps,
            host: reader.field(table.get("host"), |text| Diagnostic::choice("kind of host memory", text)),
            offset: reader.field(table.get("offset"), str::parse::<Size>),
            rect,
            switches: ["graph", "ipc", "pool"].map(|key| reader.field(table.get(key), parse_switch)),
            timed: reader.field(table.get("timed"), |text| Diagnostic::choice("span", text)),
            counts: ["threads", "processes"].map(|key| reader.field(table.get(key), parse_count)),
        })
    }

    /// The call without its steps, whose destinations only the planner can resolve.
    pub fn without_steps(&self, scope: &Bindings) -> Result<Call, Diagnostic> {
        fn or<T: Clone>(field: &Option<Field<T>>, default: T, scope: &Bindings) -> Result<T, Diagnostic> {
            Ok(Field::optional(field.as_ref(), scope)?.unwrap_or(default))
        }
        let rect = self.rect.as_ref().map(|[width, height, depth, src_pitch, dst_pitch]| {
            let number = |field, default| or(field, Size(default), scope).map(|size| size.0);
            let width = number(width, 1)?;
            let (src_pitch, dst_pitch) = (number(src_pitch, width)?, number(dst_pitch, width)?);
            Ok::<_, Diagnostic>(Rect {
                width,
                height: number(height, 1)?,
                depth: number(depth, 1)?,
                src_pitch,
                dst_pitch,
            })
        });
        let ([graph, ipc, pool], [threads, processes]) = (&self.switches, &self.counts);
        Ok(Call {
            steps: Vec::new(),
            host: or(&self.host, HostMemory::default(), scope)?,
            offset: or(&self.offset, Size(0), scope)?.0,
            rect: rect.transpose()?,
            graph: or(graph, false, scope)?,
            ipc: or(ipc, false, scope)?,
            pool: or(pool, false, scope)?,
            timed: or(&self.timed, Timed::default(), scope)?,
            threads: or(threads, 1, scope)?,
            processes: or(processes, 1, scope)?,
        })
    }
}
