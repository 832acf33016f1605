//! `openapi.json`, from the tables of routes and kinds.

use schemars::SchemaGenerator;
use serde_json::{Map, Value, json};

use super::schemas::{envelope, error_envelope, for_input, for_output, http_statuses, tidy};
use crate::contract::browser::{CSRF_HEADER, Invitation, Invite, SignIn, SignedIn, Subscribe};
use crate::contract::daemon::{DaemonStatus, StopDaemon};
use crate::contract::request::{API_ROOT, KEY_HEADER, Nothing, Receipt, Submission};
use crate::contract::shape::Shape;
use crate::contract::stream::{self, SubmitOptions, Watch};
use crate::contract::{Code, VERSION};
use crate::{api, executor};

const DESCRIPTION: &str = "The daemon speaks HTTP on the Unix socket that `coyard daemon status` names. \
    A caller there is the operator, unless it presents an agent's token. The browser's listener on 127.0.0.1 has \
    the same queries and some of the kinds, behind a session cookie. See coyard-api(7).";

/// The schema of something that coyard reads, with no references.
fn input(shape: Shape) -> Value {
    let mut generator = for_input().with(|settings| settings.inline_subschemas = true).into_generator();
    tidy((shape.schema)(&mut generator).to_value())
}

/// A field's schema as a URL can carry it: never null, and never a list of bytes.
fn in_url(mut schema: Value) -> Value {
    if let Some(first) =
        ["anyOf", "oneOf"].iter().find_map(|key| schema[key][0].get("type").and(schema[key].get(0)))
        && first.get("const").is_none()
    {
        return in_url(first.clone());
    }
    if let Some(first) = schema["type"].get(0) {
        schema["type"] = first.clone();
    }
    let fields = schema.as_object_mut().unwrap();
    fields.retain(|key, _| !matches!(key.as_str(), "default" | "description"));
    if let Some(Value::Array(choices)) = fields.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    schema
}

fn parameters(path: &str, query: &Value) -> Vec<Value> {
    let parameter = |(name, schema): (&String, &Value)| {
        let in_path = path.contains(&format!("{{{name}}}"));
        let place = if in_path { "path" } else { "query" };
        let mut parameter = json!({ "name": name, "in": place, "schema": in_url(schema.clone()) });
        if in_path || query["required"].as_array().is_some_and(|names| names.contains(&json!(name))) {
            parameter["required"] = json!(true);
        }
        if parameter["schema"]["type"] == "array" {
            parameter["explode"] = json!(false);
        }
        if let Some(description) = schema.get("description") {
            parameter["description"] = description.clone();
        }
        parameter
    };
    query["properties"].as_object().into_iter().flatten().map(parameter).collect()
}

fn as_json(schema: Value) -> Value {
    json!({ "application/json": { "schema": schema } })
}

fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

/// The two forms of an operation's output.
fn output() -> Value {
    json!({ "application/octet-stream": {}, stream::CONTENT_TYPE: {} })
}

/// One method of one path. It answers with `content`, or an error.
fn operation(summary: &str, content: Value) -> Value {
    let error = json!({ "$ref": "#/components/responses/Error" });
    let success = json!({ "description": "Success.", "content": content });
    json!({ "summary": summary, "responses": { "200": success, "4XX": error, "5XX": error } })
}

struct Builder {
    generator: SchemaGenerator,
    paths: Value,
    /// Those that the generator does not know of.
    schemas: Map<String, Value>,
}

impl Builder {
    /// Names it after its method and path: `get_operations_by_id_logs`.
    fn add(&mut self, method: &str, path: &str, mut operation: Value) {
        let name =
            path.trim_start_matches(API_ROOT).replace('{', "by_").replace('}', "").replace(['/', '-'], "_");
        operation["operationId"] = json!(format!("{method}{}", name.trim_end_matches('_')));
        self.paths[path][method] = operation;
    }

    fn data(&mut self, shape: Shape) -> Value {
        tidy((shape.schema)(&mut self.generator).to_value())
    }

    fn success(&mut self, data: Value) -> Value {
        as_json(envelope(&mut self.generator, false, "data", data))
    }

    fn get(&mut self, path: &str, query: Shape, content: Value) {
        let query = input(query);
        let summary = query["description"].as_str().map_or_else(|| format!("Reads {path}."), str::to_owned);
        let mut get = operation(&summary, content);
        get["parameters"] = parameters(path, &query).into();
        self.add("get", &format!("{API_ROOT}{path}"), get);
    }

    fn post(&mut self, path: &str, summary: &str, body: Value, data: Value) {
        let mut post = operation(summary, self.success(data));
        post["requestBody"] = json!({ "content": as_json(body) });
        self.add("post", &format!("{API_ROOT}{path}"), post);
    }

    fn queries(&mut self) {
        for route in api::routes() {
            let (query, data) = route.parameters_and_data;
            let data = self.data(data);
            let content = self.success(data);
            self.get(route.path, query, content);
        }
        self.get(Watch::PATH, Shape::of::<Watch>(), output());
    }

    fn mutations(&mut self) {
        let (mut submissions, mut results) = (Vec::new(), Vec::new());
        let receipt = self.data(Shape::of::<Receipt<Nothing>>());
        for kind in executor::kinds() {
            let (mut request, mut reply) =
                (input(kind.request_and_reply.0), self.data(kind.request_and_reply.1));
            request["title"] = (kind.request_and_reply.0.name)().into();
            let required: &[_] =
                if request.get("required").is_some() { &["kind", "request"] } else { &["kind"] };
            let properties = json!({ "kind": { "const": kind.name }, "request": request });
            let submission = json!({
                "properties": properties,
                "required": required,
                "x-role": kind.policy.role,
                "x-in-browser": kind.policy.in_browser,
            });
            submissions.push(self.named(kind.name, submission));

            let own = reply["properties"].as_object_mut().unwrap();
            own.retain(|name, _| receipt["properties"].get(name).is_none());
            own.insert("operation".to_owned(), json!({ "properties": { "kind": { "const": kind.name } } }));
            results.push(self.named(&format!("{}.result", kind.name), json!({ "properties": own })));
        }
        let mut body = input(Shape::of::<Submission>());
        body["oneOf"] = submissions.into();
        let mut content = output();
        let data = json!({ "allOf": [receipt, { "oneOf": results }] });
        let reply = envelope(&mut self.generator, true, "data", data);
        content["application/json"] = json!({ "schema": self.named("MutationSuccess", reply) });

        let key = json!({
            "name": KEY_HEADER,
            "in": "header",
            "required": true,
            "description": "The same request under the same key, in one project, is the same operation.",
            "schema": { "type": "string", "minLength": 8, "maxLength": 128 },
        });
        let mut post = operation("Submits an operation. Every mutation is one.", content.clone());
        post["parameters"] =
            [vec![key], parameters("", &input(Shape::of::<SubmitOptions>()))].concat().into();
        post["requestBody"] = json!({ "required": true, "content": as_json(body) });
        let error = json!({ "$ref": "#/components/responses/MutationError" });
        post["responses"] = json!({
            "200": { "description": "A replay: the operation already existed.", "content": content },
            "202": { "description": "The operation is new, and on disk.", "content": content },
            "4XX": error,
            "5XX": error,
        });
        self.add("post", &format!("{API_ROOT}{}", Submission::PATH), post);
    }

    fn named(&mut self, name: &str, schema: Value) -> Value {
        self.schemas.insert(name.to_owned(), schema);
        reference(name)
    }

    fn upkeep(&mut self) {
        let stopped = self.data(Shape::of::<DaemonStatus>());
        let summary = "Stops the daemon, and answers when it has stopped. Socket only.";
        self.post(StopDaemon::PATH, summary, input(Shape::of::<StopDaemon>()), stopped);

        let names = json!({ "type": "array", "items": { "type": "string" } });
        let list = self
            .success(json!({ "type": "object", "properties": { "items": names }, "required": ["items"] }));
        self.add("get", "/schemas/", operation("Lists the schemas' file names. Socket only.", list));
        let mut get = operation("Reads one schema. Socket only.", as_json(json!({ "type": "object" })));
        get["parameters"] =
            json!([{ "name": "name", "in": "path", "required": true, "schema": { "type": "string" } }]);
        self.add("get", "/schemas/{name}", get);
    }

    fn browser(&mut self) {
        let (invitation, signed_in) =
            (self.data(Shape::of::<Invitation>()), self.data(Shape::of::<SignedIn>()));
        let summary =
            "Makes a token with which a browser signs in, and opens the loopback listener. Socket only.";
        self.post(Invite::PATH, summary, input(Shape::of::<Invite>()), invitation);
        let summary =
            format!("Trades that token for a session cookie and the value for {CSRF_HEADER}. Loopback only.");
        self.post(SignIn::PATH, &summary, input(Shape::of::<SignIn>()), signed_in);

        let mut get = operation("Streams events over a WebSocket.", Value::Null);
        get["parameters"] = parameters("", &input(Shape::of::<Subscribe>())).into();
        let responses = get["responses"].as_object_mut().unwrap();
        responses.remove("200");
        let messages = "Each text message follows event-v1.schema.json or event-system-v1.schema.json.";
        responses.insert("101".to_owned(), json!({ "description": messages }));
        self.add("get", Subscribe::PATH, get);
    }

    fn errors(&mut self) -> Value {
        let of_code = |&code: &Code| {
            let statuses: Vec<_> = http_statuses(code).iter().map(u16::to_string).collect();
            format!("{code} is {}", statuses.join(" or "))
        };
        let statuses = Code::ALL.iter().map(of_code).collect::<Vec<_>>().join("; ");
        let (plain, of_mutation) =
            (error_envelope(&mut self.generator, false), error_envelope(&mut self.generator, true));
        let (plain, of_mutation) = (self.named("ReadError", plain), self.named("MutationError", of_mutation));
        json!({
            "Error": { "description": format!("The code decides the status: {statuses}."), "content": as_json(plain.clone()) },
            "MutationError": {
                "description": "As for a read. A request that is refused before its body is read has no operation ID.",
                "content": as_json(json!({ "oneOf": [of_mutation, plain] })),
            },
        })
    }
}

pub fn document() -> Value {
    let generator =
        for_output().with(|it| it.definitions_path = "/components/schemas".into()).into_generator();
    let mut builder = Builder { generator, paths: json!({}), schemas: Map::new() };
    builder.queries();
    builder.mutations();
    builder.upkeep();
    builder.browser();
    let responses = builder.errors();
    let Builder { mut generator, paths, mut schemas } = builder;
    schemas.extend(generator.take_definitions(false).into_iter().map(|(name, schema)| (name, tidy(schema))));
    json!({
        "openapi": "3.1.0",
        "info": { "title": "coyard", "version": VERSION, "description": DESCRIPTION },
        "security": [{}, { "agent": [] }],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "responses": responses,
            "securitySchemes": { "agent": { "type": "http", "scheme": "bearer" } },
        },
    })
}
