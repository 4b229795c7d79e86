//! Reads `procedures/*.api`. An entry starts at the margin and may continue on indented lines:
//!
//! ```text
//! Recv(out buf: data(count datatype), count, datatype, source, tag: tag_or_any, comm, out status)
//! ```
//!
//! A parameter is `[MARK…] NAME[: KIND][(PART…)][[LENGTH]]`; the kind defaults to the name. The marks are
//! `out`, `out?`, `inout`, `ref`, `free`, `large`, `writable`, `keep` and `stripped`: see [`Direction`] and
//! [`Parameter`].
//! After the list come the attributes: `anytime`, `stateless` or `conversion` (see [`Access`]); `collective`,
//! which adds the nonblocking and persistent forms; `as BODY`; `returns KIND`; `width`, `regardless`, `variadic`,
//! `removed`, `shortcut`, `tool`, `describes`, `file_errors`, `deprecated`, `extension`, `undeclared`, `c_only` and
//! `in ABI+ABI` (see [`Procedure`]). `newer` marks what Open MPI 5 does not have yet. Its ABI leaves that out, since
//! programs such as mpi4py take a symbol's presence for a newer version, with other constants.
//!
//! The tables are part of the source, so a mistake in them stops the build with a panic.

use crate::Abi;
use crate::kinds::Kind;
use crate::procedure::{Access, Direction, Form, Length, Parameter, Procedure};

macro_rules! chapters {
    ($($module:literal: $title:literal,)*) => {
        /// Each chapter's module in the C edge, its title and its table.
        pub(crate) const CHAPTERS: &[(&str, &str, &str)] =
            &[$(($module, $title, include_str!(concat!("../procedures/", $module, ".api")))),*];
    };
}

chapters! {
    "environment": "Start, end and environment",
    "sessions": "Sessions",
    "errors": "Errors",
    "info": "Info objects",
    "point_to_point": "Point to point",
    "buffers": "Buffers for buffered sends",
    "partitioned": "Partitioned communication",
    "requests": "Requests",
    "status": "Statuses",
    "datatypes": "Datatype constructors",
    "datatype_queries": "Datatype queries",
    "packing": "Packing",
    "collectives": "Collectives that move data",
    "reductions": "Reductions",
    "neighbourhood": "Neighbourhood collectives",
    "groups": "Groups",
    "communicators": "Communicators",
    "attributes": "Attributes",
    "topologies": "Topologies",
    "windows": "Windows",
    "one_sided": "One-sided communication",
    "files": "Files",
    "file_access": "Reading and writing files",
    "gpus": "GPU support",
    "dynamic": "Dynamic processes",
    "checkpoints": "Checkpoints",
    "failures": "Failed processes",
    "languages": "Conversions between languages",
    "tools": "The tool interface",
    "control_variables": "Control variables",
    "performance_variables": "Performance variables",
    "events": "Events",
}

/// Parses every table. A collective gives three procedures.
pub fn procedures() -> Vec<Procedure> {
    let mut procedures = Vec::new();
    for &(chapter, _, text) in CHAPTERS {
        for entry in entries(text) {
            let blocking = parse_procedure(chapter, entry);
            let is_collective = blocking.form.is_some();
            procedures.push(blocking);
            if is_collective {
                let forms = [Form::Nonblocking, Form::Persistent];
                procedures.extend(forms.map(|form| in_form(parse_procedure(chapter, entry), form)));
            }
        }
    }
    procedures
}

fn entries(text: &'static str) -> impl Iterator<Item = &'static str> {
    let mut rest = text.trim();
    std::iter::from_fn(move || {
        let end = rest.match_indices('\n').map(|(at, _)| at).find(|at| !rest[at + 1..].starts_with(' '));
        let (entry, after) = rest.split_at(end.unwrap_or(rest.len()));
        rest = after.trim_start();
        (!entry.is_empty()).then_some(entry)
    })
}

/// Turns a blocking collective into its nonblocking or persistent form.
fn in_form(mut procedure: Procedure, form: Form) -> Procedure {
    if form == Form::Persistent {
        procedure.name += "_init";
        procedure.parameters.push(parse_parameter("info: info_or_null"));
    } else {
        procedure.name = format!("I{}", procedure.name.to_lowercase());
    }
    procedure.parameters.push(parse_parameter("out request"));
    Procedure { form: Some(form), ..procedure }
}

fn parse_procedure(chapter: &'static str, entry: &'static str) -> Procedure {
    let pieces = entry.split_once('(').and_then(|(name, rest)| Some((name, rest.rsplit_once(')')?)));
    let (name, (parameters, attributes)) = pieces.unwrap_or_else(|| panic!("no parameter list in {entry}"));
    let mut procedure = Procedure {
        name: name.into(),
        stem: name,
        chapter,
        body: name.to_lowercase(),
        parameters: parameters.split_terminator(',').map(parse_parameter).collect(),
        returns: None,
        access: Access::Running,
        form: None,
        of_tools: false,
        outputs_optional: false,
        tells_width: false,
        stores_regardless: false,
        fails_as_file: false,
        has_shortcut: false,
        variadic: false,
        removed: false,
        deprecated: false,
        abis: Abi::ALL.into(),
        undeclared: false,
        c_only: false,
        extension: false,
    };
    let mut words = attributes.split_whitespace();
    while let Some(word) = words.next() {
        let mut argument = || words.next().unwrap_or_else(|| panic!("{name}: `{word}` needs an argument"));
        match word {
            "anytime" => procedure.access = Access::Anytime,
            "stateless" => procedure.access = Access::Stateless,
            "conversion" => (procedure.access, procedure.c_only) = (Access::Conversion, true),
            "collective" => procedure.form = Some(Form::Blocking),
            "as" => procedure.body = argument().into(),
            "returns" => procedure.returns = Some(kind(argument())),
            "tool" => (procedure.of_tools, procedure.c_only) = (true, true),
            "describes" => procedure.outputs_optional = true,
            "width" => procedure.tells_width = true,
            "regardless" => procedure.stores_regardless = true,
            "file_errors" => procedure.fails_as_file = true,
            "shortcut" => procedure.has_shortcut = true,
            "variadic" => procedure.variadic = true,
            "deprecated" => procedure.deprecated = true,
            "removed" => {
                (procedure.removed, procedure.deprecated) = (true, true);
                procedure.abis = vec![Abi::Mpich, Abi::OpenMpi];
            }
            "extension" => procedure.extension = true,
            "undeclared" => (procedure.undeclared, procedure.c_only) = (true, true),
            "newer" => procedure.abis.retain(|abi| *abi != Abi::OpenMpi),
            "in" => procedure.abis = Abi::listed(argument()),
            "c_only" => procedure.c_only = true,
            _ => panic!("{name}: unknown attribute `{word}`"),
        }
    }
    procedure
}

fn parse_parameter(text: &'static str) -> Parameter {
    let (text, length) = split_bracketed(text.trim(), '[', ']');
    let (text, parts) = split_bracketed(text, '(', ')');
    let (head, kind_name) =
        text.split_once(':').map_or((text, None), |(head, kind)| (head, Some(kind.trim())));
    let (marks, name) = head.rsplit_once(' ').unwrap_or(("", head));
    let mut parameter = Parameter {
        name,
        kind: kind(kind_name.unwrap_or(name)),
        direction: Direction::In,
        length: length.map(|length| match length {
            "" => Length::Implied,
            _ if length.starts_with("MPI_") => Length::Constant(length),
            _ => Length::Parameter(length),
        }),
        parts: parts.unwrap_or_default().split_whitespace().collect(),
        conditional: false,
        large_only: false,
        writable: false,
        kept: false,
        stripped: false,
    };
    for mark in marks.split_whitespace() {
        match mark {
            "out" => parameter.direction = Direction::Out,
            "out?" => (parameter.direction, parameter.conditional) = (Direction::Out, true),
            "inout" => parameter.direction = Direction::InOut,
            "ref" => parameter.direction = Direction::Ref,
            "free" => parameter.direction = Direction::Free,
            "large" => parameter.large_only = true,
            "writable" => parameter.writable = true,
            "keep" => parameter.kept = true,
            "stripped" => parameter.stripped = true,
            _ => panic!("{name}: unknown mark `{mark}`"),
        }
    }
    parameter
}

fn split_bracketed(text: &'static str, open: char, close: char) -> (&'static str, Option<&'static str>) {
    let inside = text.strip_suffix(close).and_then(|text| text.split_once(open));
    inside.map_or((text, None), |(before, inside)| (before, Some(inside)))
}

fn kind(name: &str) -> Kind {
    Kind::named(name).unwrap_or_else(|| panic!("unknown kind `{name}`"))
}
