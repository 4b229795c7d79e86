//! What `weft` prints about itself: man pages, completions, the configuration's schema and templates.

use std::path::PathBuf;

use clap::CommandFactory;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;

use super::Cli;
use crate::config::Config;
use crate::error::{Context, Error, Result};
use crate::output::{self, Output};
use crate::select::ofed;
use crate::templates;

#[derive(clap::Args)]
pub struct ManArgs {
    /// Write a page for every command into this folder, instead of printing the main one
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn man(args: ManArgs) -> Result<()> {
    let Some(folder) = args.out else {
        let mut page = Vec::new();
        clap_mangen::Man::new(Cli::command())
            .render(&mut page)
            .context(|| "cannot render the page".into())?;
        return output::print(&String::from_utf8_lossy(&page));
    };
    std::fs::create_dir_all(&folder).cannot("create", &folder)?;
    let mut commands = [Cli::command(), ofed::Cli::command()].into_iter();
    commands.try_for_each(|command| clap_mangen::generate_to(command, &folder)).cannot("write in", &folder)
}

#[derive(clap::Args)]
pub struct CompletionsArgs {
    /// The shell to complete in
    shell: clap_complete::Shell,
}

pub fn completions(args: CompletionsArgs) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "weft", &mut script);
    output::print(&String::from_utf8_lossy(&script))
}

pub fn schema() -> Result<()> {
    let settings = SchemaSettings::default().with_transform(RecursiveTransform(crate::config::loosen));
    output::print(&output::to_json(&settings.into_generator().into_root_schema_for::<Config>())?)
}

#[derive(clap::Args)]
pub struct TemplateArgs {
    /// The template to print; without it, all are listed
    name: Option<String>,
}

pub fn template(args: TemplateArgs, output: &Output) -> Result<()> {
    let names: Vec<String> = templates::embedded().map(|(name, _)| format!("{name}.tera")).collect();
    let Some(wanted) = args.name else { return output.report(&names, || names.join("\n")) };
    let found = templates::embedded().find(|&(name, _)| name == wanted.trim_end_matches(".tera"));
    let (_, text) = found
        .ok_or_else(|| Error::usage(format!("there is no template {wanted}")).choices(&wanted, &names))?;
    output::print(text)
}
