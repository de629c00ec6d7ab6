//! The built-in pages lie under one folder that is named by the hash of them all, so that modules can import
//! each other by plain relative names, and still be cached for good.

use bytes::Bytes;
use include_dir::{Dir, include_dir};
use maud::{DOCTYPE, html};

use super::asset::{Asset, Caching};
use super::{Files, INDEX};
use crate::base::model::sha256;
use crate::identity::oauth;

static WEB: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/gateway/console/web");

/// A source is a path below the hashed folder, and its content.
type Source = (String, &'static [u8]);

pub fn files(public_path: &str) -> Files {
    let mut sources: Vec<Source> = vec![
        ("theme.css".to_owned(), oauth::STYLE.as_bytes()),
        ("icon.svg".to_owned(), oauth::ICON.as_bytes()),
    ];
    collect(&WEB, &mut sources);
    sources.sort();
    let folder = hashed_folder(&sources);
    let index = index(&format!("{public_path}{folder}"), &sources);
    let assets = sources.into_iter().map(|(name, content)| {
        (format!("{folder}{name}"), Asset::new(&name, Bytes::from_static(content), Caching::Forever))
    });
    assets.chain([(INDEX.to_owned(), Asset::new(INDEX, index.into(), Caching::Revalidate))]).collect()
}

fn collect(folder: &'static Dir<'static>, sources: &mut Vec<Source>) {
    for file in folder.files() {
        if file.path().extension().is_some_and(|end| end == "js" || end == "css") {
            sources.push((file.path().to_string_lossy().replace('\\', "/"), file.contents()));
        }
    }
    folder.dirs().for_each(|inner| collect(inner, sources));
}

fn hashed_folder(sources: &[Source]) -> String {
    let digests: Vec<u8> =
        sources.iter().flat_map(|(name, content)| [sha256(name), sha256(content)]).flatten().collect();
    let hash: String = sha256(digests)[..8].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("assets/{hash}/")
}

/// The index names every module of ours, so that all load at once rather than import by import. What is in
/// `vendor` loads only when a page needs it.
fn index(base: &str, sources: &[Source]) -> String {
    let own = || sources.iter().map(|(name, _)| name).filter(|name| !name.starts_with("vendor/"));
    let ending_in = |end| own().filter(move |name| name.ends_with(end));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Propylon" }
                link rel="icon" href={ (base) "icon.svg" };
                link rel="stylesheet" href={ (base) "theme.css" };
                @for name in ending_in(".css").filter(|name| *name != "theme.css") {
                    link rel="stylesheet" href={ (base) (name) };
                }
                @for name in ending_in(".js") { link rel="modulepreload" href={ (base) (name) }; }
                script type="module" src={ (base) "main.js" } {}
            }
            body {
                main.sheet {
                    p.brand { "Propylon" }
                    p role="status" { "Loading the console… If this stays, allow JavaScript and reload the page." }
                }
            }
        }
    };
    page.into_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_change_of_name_or_content_moves_the_folder() {
        let folder = |name: &str, content| hashed_folder(&[(name.to_owned(), content)]);
        assert_eq!(folder("a.js", b"1"), folder("a.js", b"1"));
        assert_ne!(folder("a.js", b"1"), folder("a.js", b"2"));
        assert_ne!(folder("a.js", b"1"), folder("b.js", b"1"));
    }
}
