//! Versions, against the real dpkg and rpm.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use weft::version::Version;

use super::*;

const ASCENDING: &[&str] = &[
    "0.9",
    "1.3a1",
    "1.3-beta.2",
    "1.3rc1",
    "1.3-rc2",
    "1.3-rc10",
    "1.3",
    "1.3-2",
    "1.3-10",
    "1.3+site1",
    "1.3.0",
    "1.3_1",
    "1.9",
    "1.10",
    "24.10-0.7.0.0",
    "24.10-1.1.4.0",
    "24.10-2.1.8.0",
    "25.01-0.6.0.0",
    "2025",
    "2025a",
    "2025b",
    "2025.06",
    "2025.10",
    "2026a",
];

fn version(text: &str) -> Version {
    text.parse().unwrap()
}

#[test]
fn versions_are_ordered_as_dpkg_and_rpm_order_their_packages() {
    let listed = Vec::from_iter(ASCENDING.iter().map(|text| version(text)));
    assert!(listed.is_sorted_by(|a, b| a < b));
    let shape = r"0?[0-9](\.0?[129]0?){0,2}([a-c]|-?rc[12]0?|-(alpha|beta)\.[12]|[ab][12]|-[12](\.[01])?)?";
    let drawn = prop::collection::vec(shape.prop_map(|text| version(&text)), 150);
    let mut versions = [listed, drawn.new_tree(&mut TestRunner::deterministic()).unwrap().current()].concat();
    versions.sort();

    let scratch = scratch();
    for pair in versions.windows(2) {
        let (relation, sign) = if pair[0] == pair[1] { ("eq", "0") } else { ("lt", "-1") };
        let [older, newer] = [&pair[0], &pair[1]].map(Version::packaged);
        scratch.command("dpkg").args(["--compare-versions", &older, relation, &newer]).succeeds();
        let compare = format!("%{{lua:print(rpm.vercmp('{older}', '{newer}'))}}");
        assert_eq!(
            scratch.command("rpm").args(["--eval", &compare]).succeeds().stdout.trim(),
            sign,
            "{pair:?}"
        );
    }
}

#[test]
fn a_break_is_announced_by_a_new_series() {
    for (old, same, next) in [
        ("1.2.3", "1.3.0", "2.0.0"),
        ("1.3", "1.10", "2.0"),
        ("0.1.0", "0.1.1", "0.2.0"),
        ("0.0.1", "0.0.1-2", "0.0.2"),
        ("2.0-rc1", "2.0", "3.0"),
        ("24.10-1.1", "24.11", "25.0"),
        ("2025.06", "2025.06.1", "2025.7"),
        ("2025a", "2025a-2", "2025b"),
    ] {
        assert_eq!(version(old).next_series(), next);
        assert!(
            version(old).announces_break(&version(next)) && !version(old).announces_break(&version(same))
        );
    }
}

#[test]
fn packages_carry_the_version_and_revision_as_written() {
    let scratch = scratch();
    seed(&scratch, "root");
    scratch.write("weft.toml", config("24.10-1.1.4.0", ""));
    scratch.weft(&["build", "--prefix", "root"]).succeeds();
    scratch.weft(&["package", "--prefix", "root", "--out", "out", "--format", "deb,rpm"]).succeeds();
    for deb in files_in(&scratch.join("out"), ".deb") {
        let field = scratch.command("dpkg-deb").arg("--field").arg(deb).arg("Version").succeeds();
        assert_eq!(field.stdout, "24.10-1.1.4.0\n");
    }
    let query = ["-qp", "--queryformat", "%{VERSION} %{RELEASE}\n"];
    let fields = scratch.command("rpm").args(query).args(files_in(&scratch.join("out"), ".rpm")).succeeds();
    assert_eq!(fields.stdout, "24.10 1.1.4.0\n".repeat(4));
    release(&scratch, &config("24.9", ""), &["--previous", "root"], 2).says("comes before 24.10-1.1.4.0");
}
