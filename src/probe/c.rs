//! Finding out which flags a C compiler accepts, with the `cc` crate.

use super::Workspace;
use crate::error::{Context, Result};

/// A C compiler with the flags that it was found to accept.
#[derive(Debug, Clone)]
pub struct Driver {
    tool: cc::Tool,
    /// What makes a shared library.
    pub shared: Vec<String>,
}

impl Driver {
    /// Finds the flags that the workspace's C compiler accepts.
    pub fn probe(workspace: Workspace) -> Result<Driver> {
        let Workspace { compiler, folder, .. } = workspace;
        // The crate would add these to the command, but a variant depends on its configuration alone.
        let variables = compiler.shell.variables.iter();
        let variables = variables.filter(|(name, _)| !name.to_string_lossy().contains("CFLAGS"));
        let own = [("CRATE_CC_NO_DEFAULTS".as_ref(), "1".as_ref()), ("TMPDIR".as_ref(), folder.as_os_str())];
        let target = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
        let mut build = cc::Build::new();
        build.set_envs_snapshot(variables.map(|(name, value)| (&**name, &**value)).chain(own));
        build.compiler(&compiler.record.cc).target(&target).host(&target).out_dir(folder);
        build.opt_level(0).debug(false).warnings(false).extra_warnings(false).inherit_rustflags(false);
        build
            .cargo_metadata(false)
            .cargo_warnings(false)
            .cargo_output(false)
            .emit_rerun_if_env_changed(false);

        let accepts = |flag: &str| build.is_flag_supported(flag).unwrap_or(false);
        let wanted = compiler.c.dialect.link_flags.iter().map(String::as_str).filter(|flag| accepts(flag));
        let shared = ["-shared", "-fPIC"].into_iter().chain(wanted).map(String::from).collect();
        // `ld` itself reads the object for the static libraries, so a site's `-flto` must be undone or left out.
        if !compiler.cflags.is_empty() && accepts("-fno-lto") {
            build.flags(&compiler.cflags).flag("-fno-lto");
        }
        let tool = build.flag("-fPIC").try_get_compiler().cannot("use", &compiler.record.cc)?;
        Ok(Driver { tool, shared })
    }

    /// Compiles `source` to an object of machine code beside it.
    pub fn compile(&self, workspace: Workspace, source: &str) -> Result<()> {
        let mut command = workspace.command(self.tool.path());
        (workspace.run)(command.args(self.tool.args()).args(["-c", source]))
    }
}
