//! What a service has in the data directory, by which the next daemon finds it.

use std::path::PathBuf;

use crate::contract::OsText;
use crate::contract::page::fingerprint;
use crate::platform::home::Home;
use crate::store::services::Instance;

/// The name of an instance's process tree.
pub fn keeper_name(instance_id: &str) -> String {
    format!("service-{instance_id}")
}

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
    pub marker: String,
}

impl Files {
    pub fn of(home: &Home, instance: &Instance) -> Self {
        // A colon would split the path in `PATH` or `docker run -v`.
        let data = project_directory(home, &instance.project).join(instance.name.replace(':', "+"));
        Self { data, marker: marker(home, &instance.id) }
    }
}
