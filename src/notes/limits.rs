//! The bundled runtime's limits. The README's list is the only one, so the two cannot disagree.

const README: &str = include_str!("../../README.md");

/// Returns each limit as plain text.
pub fn of_runtime(has_cuda: bool) -> Vec<String> {
    let section =
        README.split("\n## ").find_map(|section| section.strip_prefix("Limits\n")).unwrap_or_default();
    let items = section.split("\n- ").skip(1).flat_map(|item| item.split("\n\n").next());
    items.filter(|item| has_cuda || !item.starts_with("CUDA")).map(plain).collect()
}

/// Drops the marks of code and links. A link alone in parentheses goes with them.
fn plain(markdown: &str) -> String {
    let mut text = markdown.replace('`', "").split_whitespace().collect::<Vec<_>>().join(" ");
    while let Some((before, rest)) = text.split_once("](")
        && let Some((before, label)) = before.rsplit_once('[')
        && let Some((_, after)) = rest.split_once(')')
    {
        text = match (before.strip_suffix(" ("), after.strip_prefix(')')) {
            (Some(before), Some(after)) => format!("{before}{after}"),
            _ => format!("{before}{label}{after}"),
        };
    }
    text
}
