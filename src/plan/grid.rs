//! The plan as people read it: a grid for each stack, with compilers down and CUDA and fabric across.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Cell, Plan, State};
use crate::config::NO_CUDA;
use crate::output;

pub fn render(plan: &Plan) -> String {
    let mut text = String::new();
    for stack in plan.cells.chunk_by(|a, b| a.stack == b.stack) {
        text += &grid(stack);
        text.push('\n');
    }
    let count = |states: &[State]| plan.cells.iter().filter(|cell| states.contains(&cell.state)).count();
    text += &format!(
        "{}: {} to build, {} up to date, {} excluded\n",
        output::count(plan.cells.len(), "cell"),
        count(&[State::New, State::Changed]),
        count(&[State::UpToDate]),
        count(&[State::Excluded])
    );
    if !plan.unused.is_empty() {
        text += &format!("Declared, but in no stack's `uses`: {}\n", plan.unused.join(", "));
    }
    if !plan.kept.is_empty() {
        text += &format!("Also installed, and kept until `weft remove`: {}\n", plan.kept.join(", "));
    }
    text
}

fn grid(cells: &[Cell]) -> String {
    let rows: Vec<&[Cell]> = cells.chunk_by(|a, b| a.compiler == b.compiler).collect();
    let heading =
        |cell: &Cell| format!("{}/{}", if cell.cuda == NO_CUDA { "nocuda" } else { &cell.cuda }, cell.fabric);
    let title = format!("{} {}", cells[0].stack, cells[0].version);
    let mut table = vec![[title].into_iter().chain(rows[0].iter().map(heading)).collect()];
    let mut numbers = HashMap::new();
    let mut notes = String::new();
    for row in rows {
        let mut line = vec![format!("  {}", row[0].compiler)];
        for cell in row {
            let state = match cell.state {
                State::New => "build",
                State::Changed => "rebuild",
                State::UpToDate => "up to date",
                State::Excluded => "excluded",
            };
            let next = numbers.len() + 1;
            line.push(cell.reason.as_ref().map_or(state.into(), |reason| {
                let number = numbers.entry(reason).or_insert_with(|| {
                    notes += &format!("  [{next}] {reason}\n");
                    next
                });
                format!("{state} [{number}]")
            }));
        }
        table.push(line);
    }
    output::table(&table) + &notes + &libraries(cells)
}

/// Returns a line for each library, with its fabrics unless it serves all.
fn libraries(cells: &[Cell]) -> String {
    let all =
        BTreeSet::from_iter(cells.iter().filter(|cell| cell.job.is_some()).map(|cell| cell.fabric.name()));
    let mut used = BTreeMap::<_, BTreeSet<_>>::new();
    for cell in cells {
        for library in &cell.libraries {
            used.entry(library.to_string()).or_default().insert(cell.fabric.name());
        }
    }
    let line = |(library, fabrics): (_, BTreeSet<_>)| match fabrics == all {
        true => format!("  uses {library}\n"),
        false => format!("  uses {library}, for {}\n", Vec::from_iter(fabrics).join(" and ")),
    };
    used.into_iter().map(line).collect()
}
