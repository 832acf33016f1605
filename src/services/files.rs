//! What a service has in the data directory, by which the next daemon finds it.

use std::fs;
use std::path::PathBuf;

use crate::contract::OsText;
use crate::contract::log::Stream;
use crate::contract::page::fingerprint;
use crate::platform::home::Home;
use crate::store::services::Instance;

pub const NOTE_EXTENSION: &str = "process";

pub fn services_directory(home: &Home) -> PathBuf {
    home.root().join("services")
}

/// The mark of an instance's processes. A copy of the database in another data directory must not claim them.
pub fn marker(home: &Home, instance_id: &str) -> String {
    let place = fingerprint(crate::platform::home::canonical(home.root()).as_os_str().as_encoded_bytes());
    format!("{instance_id}-{place:x}")
}

/// Holds the files of all of a project's services.
pub fn project_directory(home: &Home, project: &OsText) -> PathBuf {
    services_directory(home).join(format!("{:016x}", fingerprint(project.bytes())))
}

pub struct Files {
    /// `COYARD_SERVICE_DIR`, which is the service's own.
    pub data: PathBuf,
    /// Names its latest process.
    pub note: PathBuf,
    pub fifos: [(Stream, PathBuf); 2],
    pub marker: String,
}

impl Files {
    pub fn of(home: &Home, instance: &Instance) -> Self {
        let (directory, name) = (project_directory(home, &instance.project), &instance.name);
        // No service's name starts with a dot.
        let beside = |ending: &str| directory.join(format!(".{name}.{ending}"));
        Self {
            data: directory.join(name),
            note: beside(NOTE_EXTENSION),
            fifos: [Stream::Stdout, Stream::Stderr].map(|stream| (stream, beside(stream.as_str()))),
            marker: marker(home, &instance.id),
        }
    }

    /// Removes all but the service's own directory.
    pub fn clear(&self) {
        for path in self.fifos.iter().map(|(_, path)| path).chain([&self.note]) {
            fs::remove_file(path).ok();
        }
    }
}
