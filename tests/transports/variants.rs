//! Variants that differ only in their fabric.

use std::collections::BTreeSet;
use std::fs;

use crate::support::{Run, Tool, scratch};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[test]
fn each_fabric_has_its_own_code_module_and_packages() {
    let scratch = scratch();
    scratch.write("weft.toml", "[compiler.gcc]\ncc = 'gcc'\n[stack.weft]\nfabrics = ['tcp', 'ofi']");
    scratch.weft(&["build", "--prefix", "root"]).succeeds();

    let holds_ofi = |fabric| {
        let library = format!("root/weft/{VERSION}/gcc-nocuda-{fabric}/lib/libmpi.so.12");
        let symbols = scratch.command("nm").args(["--demangle", &library]).succeeds().stdout;
        assert!(symbols.contains("weft_transport_tcp"));
        symbols.contains("weft_transport_ofi") || symbols.contains("weft_transport::ofi")
    };
    assert_eq!([holds_ofi("tcp"), holds_ofi("ofi")], [false, true]);

    let script = format!(
        "module load gcc; module load weft/{VERSION}-tcp; module load weft/{VERSION}-ofi || true\n\
         tr : '\\n' <<<$PATH | grep -o 'gcc-nocuda-[a-z]*'"
    );
    for tool in Tool::BOTH {
        let ran = tool.shell("bash", &scratch, &scratch.join("root"), &script).succeeds();
        let conflicts = ran.stderr.contains("conflict");
        assert_eq!(ran.stdout, if conflicts { "gcc-nocuda-tcp\n" } else { "gcc-nocuda-ofi\n" }, "{ran}");
    }

    scratch.weft(&["package", "--prefix", "root", "--out", "out"]).succeeds();
    let names = fs::read_dir(scratch.join("out")).unwrap().map(|entry| entry.unwrap().file_name());
    let names: BTreeSet<_> = names.map(|name| name.into_string().unwrap()).collect();
    for (fabric, ending) in
        ["tcp", "ofi"].into_iter().flat_map(|it| [".tar.gz", ".deb", ".rpm"].map(|end| (it, end)))
    {
        let is_it = |name: &&String| name.contains(&format!("gcc-nocuda-{fabric}")) && name.ends_with(ending);
        assert_eq!(names.iter().filter(is_it).count(), 1, "{fabric} {ending} in {names:?}");
    }
}
