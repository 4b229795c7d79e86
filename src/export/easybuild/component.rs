//! One part of a toolchain, written as an easyconfig and as a module in either language.

use std::path::{Path, PathBuf};

use weft_modules::quote;

use crate::export::{Environment, literal, text};
use crate::manifest::Variant;

pub const NOTICE: &str = "Written by Weft; `weft export easybuild` replaces this file.";

/// Something that a component loads.
#[derive(Clone)]
pub enum Dependency {
    /// Software that has an easyconfig, and the modules that load it.
    Software {
        name: String,
        version: String,
        suffix: String,
        toolchain: Option<Box<Dependency>>,
        modules: Vec<String>,
    },
    /// A module that EasyBuild did not write.
    External(String),
}

impl Dependency {
    fn modules(&self) -> &[String] {
        match self {
            Dependency::Software { modules, .. } => modules,
            Dependency::External(module) => std::slice::from_ref(module),
        }
    }

    fn name_and_version(&self) -> [&str; 2] {
        match self {
            Dependency::Software { name, version, .. } => [name, version],
            Dependency::External(module) => [module, ""],
        }
    }

    fn python(&self) -> String {
        match self {
            Dependency::Software { name, version, suffix, toolchain, .. } => {
                let [name, version, suffix] = [name, version, suffix].map(|text| literal(text));
                format!("({name}, {version}, {suffix}, {})", toolchain_python(toolchain.as_deref()))
            }
            Dependency::External(module) => format!("({}, EXTERNAL_MODULE)", literal(module)),
        }
    }
}

fn toolchain_python(toolchain: Option<&Dependency>) -> String {
    match toolchain.map(|toolchain| toolchain.name_and_version().map(literal)) {
        Some([name, version]) => format!("{{\"name\": {name}, \"version\": {version}}}"),
        None => "SYSTEM".into(),
    }
}

/// A compiler, an MPI or a toolchain, as EasyBuild sees it.
#[derive(Default)]
pub struct Component {
    pub name: String,
    pub version: String,
    pub suffix: String,
    /// The version that easyblocks are told, where `version` says more than that.
    pub software_version: Option<String>,
    /// EasyBuild's `moduleclass`, by which a hierarchy places it.
    pub class: &'static str,
    pub summary: String,
    pub root: String,
    /// The compiler that it was built with; `None` for the system's.
    pub toolchain: Option<Dependency>,
    pub dependencies: Vec<Dependency>,
    pub environment: Environment,
    /// The file to print at load if it is there.
    pub deprecation: Option<PathBuf>,
}

/// Returns the name of one of EasyBuild's variables, such as `EBROOTINTELMINCOMPILERS`.
pub fn variable(start: &str, software: &str) -> String {
    format!("{start}{}", software.replace('-', "min").to_uppercase())
}

impl Component {
    pub fn of(variant: &Variant, root: &Path) -> Component {
        Component {
            summary: format!("Weft's variant {}", variant.name),
            root: text(root),
            ..Component::default()
        }
    }

    /// Returns its name in EasyBuild's default naming scheme.
    pub fn module(&self) -> String {
        let toolchain =
            self.toolchain.iter().map(|toolchain| format!("-{}", toolchain.name_and_version().join("-")));
        format!("{}/{}{}{}", self.name, self.version, toolchain.collect::<String>(), self.suffix)
    }

    pub fn as_dependency(&self) -> Dependency {
        Dependency::Software {
            name: self.name.clone(),
            version: self.version.clone(),
            suffix: self.suffix.clone(),
            toolchain: self.toolchain.clone().map(Box::new),
            modules: vec![self.module()],
        }
    }

    /// Returns the text of its easyconfig. It installs nothing. The footers point the module at what is already there.
    pub fn easyconfig(&self) -> String {
        let dependencies: String =
            self.dependencies.iter().map(|each| format!("    {},\n", each.python())).collect();
        // EasyBuild fills in `%(name)s` anywhere, so a footer holds that sign only as an escape.
        let footer = |lines: String, percent: &str| {
            let lines: String = lines
                .replace('%', percent)
                .split_inclusive('\n')
                .map(|line| format!("    {}\n", literal(line)))
                .collect();
            format!("(\n{lines})")
        };
        let parameters = [
            ("easyblock", literal(if self.class == "toolchain" { "Toolchain" } else { "Bundle" })),
            ("name", literal(&self.name)),
            ("version", literal(&self.version)),
            ("versionsuffix", literal(&self.suffix)),
            ("homepage", literal("(none)")),
            ("description", literal(&self.summary)),
            ("toolchain", toolchain_python(self.toolchain.as_ref())),
            ("dependencies", format!("[\n{dependencies}]")),
            ("modluafooter", footer(self.lua_settings(), "\\037")),
            ("modtclfooter", footer(self.tcl_settings(), "\\045")),
            ("moduleclass", literal(self.class)),
        ];
        format!("# {NOTICE}\n{}", parameters.map(|(name, value)| format!("{name} = {value}\n")).concat())
    }

    /// Returns the text of its module for Lmod.
    pub fn lua(&self) -> String {
        let loads: String =
            self.loads().map(|module| format!("depends_on({})\n", quote::lua(module))).collect();
        let [summary, name] = [&self.summary, &self.name].map(|text| quote::lua(text));
        format!("-- {NOTICE}\nwhatis({summary})\nconflict({name})\n{loads}{}", self.lua_settings())
    }

    /// Returns the text of its module for Environment Modules.
    pub fn tcl(&self) -> String {
        let load = |module: &String| {
            // EasyBuild finds a toolchain's parts by reading these lines, and does not expect quotes.
            let word = if quote::sh(module) == *module { module.clone() } else { quote::tcl(module) };
            format!("module load {word}\n")
        };
        let loads: String = self.loads().map(load).collect();
        let [summary, name] = [&self.summary, &self.name].map(|text| quote::tcl(text));
        format!(
            "#%Module\n# {NOTICE}\nmodule-whatis {summary}\nconflict {name}\n{loads}{}",
            self.tcl_settings()
        )
    }

    fn loads(&self) -> impl Iterator<Item = &String> {
        self.toolchain.iter().chain(&self.dependencies).flat_map(Dependency::modules)
    }

    fn variables(&self) -> impl Iterator<Item = (String, String)> {
        let version = self.software_version.as_ref().unwrap_or(&self.version);
        let own = [("EBROOT", &self.root), ("EBVERSION", version)];
        let own = own.map(|(start, value)| (variable(start, &self.name), value.clone()));
        own.into_iter().chain(self.environment.variables.iter().cloned())
    }

    /// Returns the search paths that its module extends, less `MANPATH`. While `MANPATH` is unset, man follows `PATH`;
    /// setting it would hide the system's pages.
    fn paths(&self) -> impl Iterator<Item = (String, String)> {
        self.environment.paths.iter().filter(|(name, _)| name != "MANPATH").cloned()
    }

    fn lua_settings(&self) -> String {
        let call = |function: &str, (name, value): (String, String)| {
            format!("{function}({}, {})\n", quote::lua(&name), quote::lua(&value))
        };
        let defaults = self.environment.defaults.iter().map(|(name, value)| {
            let [mark, name, value] = [&mark(name), name, value].map(|text| quote::lua(text));
            format!(
                "if not os.getenv({name}) or os.getenv({mark}) and os.getenv({name}) == {value} then\n    \
                 setenv({name}, {value})\n    setenv({mark}, \"1\")\nend\n"
            )
        });
        let paths = self.paths().map(|path| call("prepend_path", path));
        let deprecation = self.deprecation.iter().map(|file| {
            format!(
                "local notice = mode() == \"load\" and io.open({})\n\
                 if notice then LmodMessage(notice:read(\"*l\") or \"\"); notice:close() end\n",
                quote::lua(&text(file))
            )
        });
        let variables = self.variables().map(|variable| call("setenv", variable));
        paths.chain(variables).chain(defaults).chain(deprecation).collect()
    }

    fn tcl_settings(&self) -> String {
        let call = |command: &str, (name, value): (String, String)| {
            format!("{command} {} {}\n", quote::tcl(&name), quote::tcl(&value))
        };
        let defaults = self.environment.defaults.iter().map(|(name, value)| {
let mark = mark(name);
let value = quote::tcl(value);
            format!(
                "if {{![info exists ::env({name})] || [info exists ::env({mark})] && $::env({name}) eq {value}}} {{\n    \
                 setenv {name} {value}\n    setenv {mark} 1\n}}\n"
            )
        });
        let paths = self.paths().map(|path| call("prepend-path", path));
        let deprecation = self.deprecation.iter().map(|file| {
            format!(
                "if {{[module-info mode load] && ![catch {{open {}}} notice]}} {{puts stderr [gets $notice]; close $notice}}\n",
                quote::tcl(&text(file))
            )
        });
        let variables = self.variables().map(|variable| call("setenv", variable));
        paths.chain(variables).chain(defaults).chain(deprecation).collect()
    }
}

/// Returns the variable that tells a default, which unloading takes away, from the user's own value.
fn mark(name: &str) -> String {
    format!("__WEFT_EXPORTED_{name}")
}
