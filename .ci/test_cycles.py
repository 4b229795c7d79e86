#!/usr/bin/env python3
"""Runs .ci/cycles on made-up checkouts, to show that it can fail."""

import subprocess
import tempfile
import unittest
from pathlib import Path

CRATES = ["abi", "core", "protocol", "datatype", "transport", "job", "topology", "cuda"]
MODULES = ["config", "manifest", "plan", "build", "verify", "package", "notes"]


def check(additions: dict[str, str]) -> tuple[int, str]:
    """Appends to the files of a sound checkout, and returns the tool's status and output."""
    members = [f"runtime/{crate}" for crate in CRATES]
    files = {"Cargo.toml": f'package.name = "weft"\nworkspace.members = {members}\n'}
    files |= {f"src/{module}.rs": "" for module in MODULES}
    for crate in CRATES:
        files[f"runtime/{crate}/Cargo.toml"] = f'package.name = "weft-{crate}"\n'
        files[f"runtime/{crate}/src/lib.rs"] = ""
    with tempfile.TemporaryDirectory() as checkout:
        for name in files | additions:
            path = Path(checkout, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(files.get(name, "") + additions.get(name, ""))
        ran = subprocess.run([Path(__file__).resolve().with_name("cycles"), checkout], capture_output=True, text=True)
    return ran.returncode, ran.stdout + ran.stderr


class Cycles(unittest.TestCase):
    def test_a_circle_is_found_however_its_path_is_spelt(self) -> None:
        for file, text in [
            ("src/b.rs", "use crate::{Result, a::{One, Two}};"),
            ("src/b.rs", "use crate::Exported;"),
            ("src/b/mod.rs", "use super::a;"),
            ("src/b/inner.rs", "fn f() { super::super::a::g() }"),
            ("src/b.rs", "mod inner {\n    use super::super::a;\n}"),
            ("src/b.rs", "use super::*;\nfn f(_: Exported) {}"),
        ]:
            with self.subTest(text):
                found = check({"src/lib.rs": "pub use a::Exported;", "src/a.rs": "use crate::b;", file: text})
                self.assertEqual(found, (1, "src: these import each other in a circle: a b\n"))

    def test_comments_tests_and_siblings_make_no_circle(self) -> None:
        additions = {
            "src/a.rs": "use crate::b;",
            "src/b.rs": "/// See crate::a.\n#[cfg(test)]\nmod tests {\n    use crate::a;\n}",
            "src/b/inner.rs": "use super::a;",
        }
        self.assertEqual(check(additions), (0, ""))

    def test_a_crate_may_not_reach_one_above_it(self) -> None:
        additions = {
            "runtime/job/Cargo.toml": "dependencies.weft-cuda.workspace = true",
            "runtime/cuda/Cargo.toml": "dependencies.weft-core.workspace = true",
        }
        self.assertEqual(check(additions), (1, "runtime: job depends on core, which is above it\n"))

    def test_the_manifest_may_not_import_a_stage(self) -> None:
        found = check({"src/manifest.rs": "use crate::verify;"})
        self.assertEqual(found, (1, "src: manifest imports the later stage verify\n"))


if __name__ == "__main__":
    unittest.main()
