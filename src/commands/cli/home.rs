//! The commands must find the same `.kube` folder as kubectl, or a sign-in would land in a file that it never reads.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use super::Failure;

pub fn kube_folder() -> Result<PathBuf, Failure> {
    let home = if cfg!(windows) { windows_home(|name| env::var_os(name)) } else { env::home_dir() };
    Ok(home.ok_or("there is no home folder; set HOME")?.join(".kube"))
}

/// Windows has three homes. One that holds a kubeconfig wins, and otherwise a network drive comes last.
fn windows_home(variable: impl Fn(&str) -> Option<OsString>) -> Option<PathBuf> {
    let [home, drive, path, profile] = ["HOME", "HOMEDRIVE", "HOMEPATH", "USERPROFILE"]
        .map(|name| variable(name).filter(|value| !value.is_empty()));
    let on_drive = drive.zip(path).map(|(drive, path)| OsString::from_iter([drive, path]));
    let [home, on_drive, profile] = [home, on_drive, profile].map(|it| it.map(PathBuf::from));
    let in_use =
        [&home, &on_drive, &profile].into_iter().flatten().find(|it| it.join(".kube/config").exists());
    in_use.or_else(|| [&home, &profile, &on_drive].into_iter().flatten().find(|it| it.is_dir())).cloned()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn windows_has_the_home_that_kubectl_would_choose() {
        let root = tempfile::tempdir().unwrap();
        let [home, share, profile] = ["home", "share", "profile"].map(|name| root.path().join(name));
        let chosen = || {
            windows_home(|name| match name {
                "HOME" => Some(home.clone().into()),
                "HOMEDRIVE" => Some(root.path().into()),
                "HOMEPATH" => Some("/share".into()),
                _ => Some(profile.clone().into()),
            })
        };
        assert_eq!(chosen(), None);
        for folder in [&share, &profile, &home] {
            fs::create_dir_all(folder.join(".kube")).unwrap();
            assert_eq!(chosen().as_ref(), Some(folder));
        }
        for folder in [&profile, &share, &home] {
            fs::write(folder.join(".kube/config"), "").unwrap();
            assert_eq!(chosen().as_ref(), Some(folder));
        }
    }
}
