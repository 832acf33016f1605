//! The rules of `[services]`.

use std::collections::BTreeMap;

use super::{At, Checked, check_name, sort};
use crate::config::project::service::{Check, ExternalService, RestartPolicy, port_variable};
use crate::config::project::values::Port;
use crate::config::project::{ProjectFile, Service, undeclared};

const MOST_SERVICES: usize = 200;

pub(super) fn check_services(at: &At, file: &ProjectFile) -> Checked {
    let too_many = format!("a project can have at most {MOST_SERVICES} services");
    at.require(file.services.len() <= MOST_SERVICES, too_many)?;
    let (mut variables, mut ports) = (BTreeMap::new(), BTreeMap::new());
    for (name, service) in &file.services {
        let at = at.key(name);
        check_service(&at, name, service)?;
        let external = service.external_needs().map(|need| (need.port_variable(), need.text));
        for (variable, name) in external.chain([(port_variable(name), name.as_str())]) {
            if let Some(other) = variables.insert(variable, name).filter(|&other| other != name) {
                return Err(
                    at.fault(format!("`{name}` and `{other}` are spelled alike in variables; rename one"))
                );
            }
        }
        if let Some(Port::Fixed(port)) = service.port
            && let Some(other) = ports.insert(port, name)
        {
            return Err(at
                .key("port")
                .fault(format!(r#"`{other}` has port {port} too; change one to "auto""#)));
        }
        for (index, need) in service.needs.iter().enumerate() {
            let checked = match ExternalService::parse(need) {
                Some(external) => check_name("a service", external.name),
                None if file.services.contains_key(need) => Ok(()),
                None => Err(undeclared("service", need, file.services.keys())),
            };
            checked.map_err(|error| at.key("needs").key(index).fault(error))?;
        }
    }
    sort(&file.services, |service| service.local_needs().collect()).map(drop).map_err(|cycle| {
        let message =
            format!("these services need each other: {}; remove one of those needs", cycle.join(" -> "));
        at.key(cycle[0]).key("needs").fault(message)
    })
}

fn check_service(at: &At, name: &str, service: &Service) -> Checked {
    check_name("a service", name).map_err(|error| at.fault(error))?;
    at.key("cwd").path(service.cwd.as_ref())?;
    let never_done = service.oneshot && service.restart == RestartPolicy::Always;
    at.key("restart").require(!never_done, r#"a one-shot cannot restart "always"; use "on-failure""#)?;

    let ready = service.ready.checks();
    at.key("ready")
        .require(ready.len() <= 1, "`ready` takes only one of `port`, `http`, `command` and `output`")?;
    at.key("ready").require(
        ready.is_empty() || !service.oneshot,
        "a one-shot is ready when it exits with status 0, so its `ready` takes only `timeout`",
    )?;
    ready.iter().try_for_each(|&check| check_probe(&at.key("ready"), check, name, service))?;

    let Some(health) = &service.health else { return Ok(()) };
    let at = at.key("health");
    at.require(!service.oneshot, "a one-shot does not stay running, so it takes no `health`")?;
    for (key, span) in [("every", health.every), ("timeout", health.timeout)] {
        at.key(key)
            .require(span.is_none_or(|span| !span.0.is_zero()), format!("`{key}` must be above zero"))?;
    }
    match health.checks()[..] {
        [check] => check_probe(&at, check, name, service),
        _ => Err(at.fault("`health` takes one of `port`, `http`, `command` and `output`")),
    }
}

fn check_probe(at: &At, check: Check, name: &str, service: &Service) -> Checked {
    match check {
        Check::Port | Check::Http(_) if service.port.is_none() => Err(
            at.fault(format!(r#"this needs to know the port of `{name}`; add port = "auto", or its number"#))
        ),
        Check::Http(path) => at.key("http").require(
            path.starts_with('/') && path.parse::<ureq::http::uri::PathAndQuery>().is_ok(),
            r#"`http` takes a path on the service's own port, such as "/health""#,
        ),
        Check::Output("") => Err(at.key("output").fault("`output` takes the text to wait for")),
        Check::Port | Check::Command(_) | Check::Output(_) => Ok(()),
    }
}
