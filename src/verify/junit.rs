//! The results as JUnit XML, for a CI server.

use std::fmt::Write;

use super::results::{FlowResult, Status, VariantResults};
use crate::text::printable;

fn escape(text: &str) -> String {
    let text = printable(text).replace(['\u{fffe}', '\u{ffff}'], "");
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace('\n', "&#10;")
}

fn test_case(variant: &str, result: &FlowResult) -> String {
    let reason = escape(result.reason.as_deref().unwrap_or_default());
    let mut body = match result.status {
        Status::Passed => String::new(),
        Status::Failed => format!(r#"<failure message="{reason}"/>"#),
        Status::NotRun => format!(r#"<skipped message="{reason}"/>"#),
    };
    if let Some(log) = &result.log {
        let _ = write!(body, "<system-out>{}</system-out>", escape(&log.to_string_lossy()));
    }
    format!(
        "    <testcase classname=\"{}\" name=\"{}\" time=\"{:.3}\">{body}</testcase>\n",
        escape(variant),
        escape(&result.flow),
        result.seconds
    )
}

pub fn render(variants: &[VariantResults]) -> String {
    let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
    for variant in variants {
        let _ = writeln!(
            xml,
            r#"  <testsuite name="{}" tests="{}" failures="{}" skipped="{}">"#,
            escape(&variant.variant),
            variant.flows.len(),
            variant.count(Status::Failed),
            variant.count(Status::NotRun)
        );
        xml.extend(variant.flows.iter().map(|result| test_case(&variant.variant, result)));
        xml.push_str("  </testsuite>\n");
    }
    xml + "</testsuites>\n"
}
