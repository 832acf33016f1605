//! What the tools cost an agent in context.

use crate::helpers::{Agent, Mcp, create_task, repository, text};
use crate::support::{Value, json};

fn names(tools: &[Value]) -> Vec<String> {
    tools.iter().map(|tool| text(&tool["name"])).collect()
}

#[test]
fn each_role_is_listed_its_own_tools_and_a_workers_take_under_8_kb() {
    let sandbox = repository("");
    let tools = |role| Mcp::start(Agent::add(&sandbox, role, role).coyard(["mcp"])).tools();
    let (worker, lead, operator) =
        (tools("worker"), tools("lead"), Mcp::start(sandbox.coyard(["mcp"])).tools());
    let size = json!(worker).to_string().len();
    println!("a worker's {} tools take {size} bytes", worker.len());
    assert!(size <= 8000, "{size} bytes");
    for (tool, roles) in
        [("task_give_up", 3), ("task_reject", 2), ("task_edit", 2), ("integrate", 2), ("task_cancel", 1)]
    {
        let listed = [&operator, &lead, &worker].map(|tools| names(tools).contains(&tool.to_owned()));
        assert_eq!(listed, [0, 1, 2].map(|rank| rank < roles), "{tool}");
    }
}

#[test]
fn brief_replies_take_a_quarter_of_full_ones() {
    let bytes = |flags: &[&str]| {
        let sandbox = repository("[actions.check]\nrun = 'echo fine'");
        create_task(&sandbox, "Answer");
        let mut mcp = Mcp::start(Agent::add(&sandbox, "ada", "worker").coyard(["mcp"]).args(flags));
        let mut total = 0;
        let mut call = |tool: &str, arguments: Value| {
            let reply =
                mcp.request("tools/call", json!({ "name": tool, "arguments": arguments }))["result"].take();
            assert_eq!(reply["isError"], false, "{reply}");
            total += text(&reply["content"][0]["text"]).len();
            reply["structuredContent"]["data"].clone()
        };
        call("prime", json!({}));
        let claimed = call("task_claim", json!({ "key": "ada-claim" }));
        let (task_id, directory) = (&claimed["task_id"], &claimed["directory"]);
        call("task_show", json!({ "task_id": task_id }));
        std::fs::write(format!("{}/answer", text(directory)), "42").unwrap();
        let checked = call("do", json!({ "action": "check", "directory": directory, "key": "ada-check" }));
        assert_eq!(checked["output_tail"], "fine\n");
        call("inbox", json!({}));
        call(
            "task_submit",
            json!({ "task_id": task_id, "summary": "Done", "commit": true, "key": "ada-submit" }),
        );
        call("send", json!({ "to": "operator", "text": "Done", "key": "ada-tell" }));
        total
    };
    let (brief, full) = (bytes(&[]), bytes(&["--full"]));
    println!("the replies of one task take {brief} bytes, and {full} in full");
    assert!(brief * 4 <= full, "{brief} bytes against {full}");
}

#[test]
fn one_thing_has_one_name_and_every_field_can_be_had() {
    let sandbox = repository("providers.mine.command = ['true']");
    let mut mcp = Mcp::start(sandbox.coyard(["mcp", "--allow-run"]));
    for tool in mcp.tools() {
        let properties = &tool["inputSchema"]["properties"];
        assert!(
            ["task", "operation", "assignment", "project"].iter().all(|it| properties.get(it).is_none()),
            "{tool}"
        );
    }
    let task_id = mcp.data("task_create", json!({ "title": "Answer", "key": "create-it" }))["task_id"].take();
    let refusal = mcp.request("tools/call", json!({ "name": "task_show", "arguments": { "task": task_id } }));
    assert!(text(&refusal["result"]["content"][0]["text"]).contains("only [task_id"), "{refusal}");
    let spawn = json!({ "provider": "mine", "task_id": task_id, "key": "spawn-it", "full": true });
    let operation = mcp.data("spawn", spawn)["operation"].take();
    assert_eq!(operation["request"]["task_id"], task_id);
    assert_eq!(mcp.data("op_show", json!({ "operation_id": operation["id"] }))["operation"], operation);
}
