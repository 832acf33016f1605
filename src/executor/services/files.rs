//! What a service has in the data directory, by which the next daemon finds it.

use std::fs;
use std::path::PathBuf;

use crate::contract::OsText;
use crate::contract::log::Stream;
use crate::contract::page::fingerprint;
use crate::platform::home::Home;
use crate::store::services::Instance;

/// Holds the files of all of a project's services.
pub fn project_directory(home: &Home, project: &OsText) -> PathBuf {
    home.root().join("services").join(format!("{:016x}", fingerprint(project.bytes())))
}

pub struct Files {
    /// `COYARD_SERVICE_DIR`, which is the service's own.
    pub data: PathBuf,
    /// Names its latest process.
    pub note: PathBuf,
    pub fifos: [(Stream, PathBuf); 2],
    /// Its processes' mark. A copy of the database in another data directory must not claim them.
    pub marker: String,
}

impl Files {
    pub fn of(home: &Home, instance: &Instance) -> Self {
        let (directory, name) = (project_directory(home, &instance.project), &instance.name);
        // No service's name starts with a dot.
        let beside = |ending: &str| directory.join(format!(".{name}.{ending}"));
        let place = fingerprint(crate::platform::home::canonical(home.root()).as_os_str().as_encoded_bytes());
        Self {
            data: directory.join(name),
            note: beside("process"),
            fifos: [Stream::Stdout, Stream::Stderr].map(|stream| (stream, beside(stream.as_str()))),
            marker: format!("{}-{place:x}", instance.id),
        }
    }

    /// Removes all but the service's own directory.
    pub fn clear(&self) {
        for path in self.fifos.iter().map(|(_, path)| path).chain([&self.note]) {
            fs::remove_file(path).ok();
        }
    }
}
