//! The manual's links lead somewhere, and the README leads to every page.

use std::{
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn pages_in(folder: &str) -> Vec<PathBuf> {
    let files = fs::read_dir(root().join(folder)).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|file| file.extension().is_some_and(|extension| extension == "md")).collect()
}

/// The first group of each match outside blocks of code.
fn find(page: &Path, pattern: &str) -> Vec<String> {
    let prose: String = fs::read_to_string(page).unwrap().split("```").step_by(2).collect();
    Regex::new(pattern).unwrap().captures_iter(&prose).map(|found| found[1].to_owned()).collect()
}

fn relative_links(page: &Path) -> impl Iterator<Item = String> {
    find(page, r"\]\(([^)]*)\)").into_iter().filter(|link| !link.contains("://"))
}

/// As GitHub makes it.
fn anchor_of(heading: &str) -> String {
    heading.to_lowercase().replace(' ', "-").replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
}

fn leads_somewhere(page: &Path, link: &str) -> bool {
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if path.is_empty() { page.to_owned() } else { page.with_file_name(path) };
    let has_anchor = || find(&target, "(?m)^#+ (.*)").iter().any(|heading| anchor_of(heading) == anchor);
    target.exists() && (anchor.is_empty() || has_anchor())
}

#[test]
fn each_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in [pages_in("."), pages_in("docs")].concat() {
        let links = relative_links(&page).filter(|link| !leads_somewhere(&page, link));
        broken.extend(links.map(|link| format!("{}: {link}", page.display())));
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_links_to_each_page() {
    let linked: Vec<_> = relative_links(&root().join("README.md")).map(|link| root().join(link)).collect();
    for page in pages_in("docs") {
        assert!(linked.contains(&page), "{}", page.display());
    }
}
