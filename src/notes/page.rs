//! What the HTML page shows beyond the documents: the variant × flow grid, and the plots.

use std::collections::BTreeMap;

use serde::Serialize;

use super::document::Document;
use super::facts::{Build, Facts, distinct};
use super::plot::{DISTURBED, Plot};
use crate::config::flows;
use crate::verify::results::{FlowResult, Status};

/// The most lines in one plot, which is as many as the page has colours.
const LINES_PER_PLOT: usize = 8;

/// The values for the HTML page's template.
#[derive(Serialize)]
pub struct Page<'a> {
    release: String,
    warning: Option<String>,
    totals: BTreeMap<&'static str, usize>,
    flows: Vec<&'a str>,
    emulated: bool,
    grid: Vec<Row<'a>>,
    charts: Vec<Charts<'a>>,
    documents: &'a [Document],
}

#[derive(Serialize)]
struct Row<'a> {
    variant: &'a str,
    stack: &'a str,
    cells: Vec<Cell>,
}

#[derive(Serialize)]
struct Cell {
    /// The cell's CSS class: `passed`, `failed`, `known`, `not-run`, or `none` for a flow that is not the variant's.
    class: &'static str,
    text: String,
    emulated: bool,
}

#[derive(Serialize)]
struct Charts<'a> {
    title: String,
    variants: Vec<&'a str>,
    plots: [Plot; 2],
    /// The note that explains the marks, which is set when some of the points are marked.
    disturbed: Option<&'static str>,
}

impl<'a> Page<'a> {
    pub fn of(facts: &'a Facts, documents: &'a [Document]) -> Page<'a> {
        let total = |status| facts.builds.iter().map(|build| build.results.count(status)).sum();
        let mut flows =
            distinct(facts.builds.iter().flat_map(|build| build.flows()).map(|result| &*result.flow));
        let order = flows::all(&facts.manifest.verify);
        flows.sort_by_key(|name| order.iter().position(|flow| flow.name == *name));
        let row = |build: &'a Build| Row {
            variant: &build.variant.name,
            stack: &build.variant.stack,
            cells: flows.iter().map(|flow| cell(build, flow)).collect(),
        };
        let grid: Vec<Row> = facts.builds.iter().map(row).collect();
        Page {
            release: facts.title(),
            warning: documents.first().and_then(|readme| readme.warning.clone()),
            totals: BTreeMap::from([
                ("stacks", facts.stacks().len()),
                ("variants", facts.builds.len()),
                ("passed", total(Status::Passed)),
                ("failed", total(Status::Failed)),
                ("not_run", total(Status::NotRun)),
            ]),
            emulated: grid.iter().flat_map(|row| &row.cells).any(|cell| cell.emulated),
            grid,
            flows,
            charts: charts(facts),
            documents,
        }
    }
}

fn cell(build: &Build, flow: &str) -> Cell {
    let Some(result) = build.flows().find(|result| result.flow == flow) else {
        return Cell { class: "none", text: format!("{flow} does not apply"), emulated: false };
    };
    let class = match result.status {
        Status::Passed => "passed",
        Status::Failed if result.stops_release() => "failed",
        Status::Failed => "known",
        Status::NotRun => "not-run",
    };
    let text = format!("{flow}: {}\n{}", result.verdict(), result.detail()).trim_end().into();
    Cell { class, text, emulated: result.carriers.iter().any(|carrier| carrier.emulated) }
}

/// Returns one pair of plots for each flow that measured. Emulated devices never share one with real ones.
fn charts<'a>(facts: &'a Facts) -> Vec<Charts<'a>> {
    let mut groups: BTreeMap<_, Vec<(&str, &FlowResult)>> = BTreeMap::new();
    for build in &facts.builds {
        for result in build.passed().filter(|result| !result.measurements.is_empty()) {
            let emulated = result.carriers.iter().any(|carrier| carrier.emulated);
            let lines =
                groups.entry((&result.flow, result.transport.map(|it| it.title()), emulated)).or_default();
            lines.push((&build.variant.name, result));
        }
    }
    let mut charts = Vec::new();
    for ((flow, transport, emulated), lines) in groups {
        let title = match (transport, emulated) {
            (_, true) => format!("{flow}: on emulated RDMA, which says nothing about hardware"),
            (Some(transport), _) => format!("{flow}: over {transport}"),
            (None, _) => format!("{flow}: over the transport that each variant chose"),
        };
        charts.extend(lines.chunks(LINES_PER_PLOT).map(|lines| {
            let (variants, series): (Vec<_>, Vec<_>) = lines.iter().copied().unzip();
            let latency = Plot::of("One-way latency, µs", "µs", &series, |point| point.latency_us);
            let bandwidth = Plot::of("Bandwidth, MB/s", "MB/s", &series, |point| point.bandwidth_mb_s);
            let disturbed = series.iter().any(|result| result.is_disturbed()).then_some(DISTURBED);
            Charts { title: title.clone(), variants, plots: [latency, bandwidth], disturbed }
        }));
    }
    charts
}
