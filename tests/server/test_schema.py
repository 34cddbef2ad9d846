"""Requests generated from the OpenAPI document get answers that it describes."""

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from support import serve

schemathesis = pytest.importorskip("schemathesis")


def test_no_request_gets_a_server_error_or_an_undocumented_answer(server):
    serve(server.registry, "Plan {{query}}", "Plan {{query}} briefly")
    http = server.http("admin")
    schema = schemathesis.openapi.from_dict(http.get("/openapi.json").json())
    schema.config.update(base_url=server.url)
    checks = [
        schemathesis.checks.not_a_server_error,
        schemathesis.checks.status_code_conformance,
        schemathesis.checks.response_schema_conformance,
    ]
    # A generated webhook would have the server call whatever address was generated.
    # The stream of updates has no end to wait for.
    schema = schema.exclude(path="/api/v1/updates")
    operations = [
        each.ok() for each in schema.exclude(path="/api/v1/webhooks").get_all_operations()
    ]
    assert len(operations) > 25

    for operation in operations:

        @settings(max_examples=8, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(operation.as_strategy(), st.booleans())
        def answers_as_documented(case, about_a_real_prompt):
            if about_a_real_prompt and "name" in (case.path_parameters or {}):
                case.path_parameters["name"] = "planner"
            if "wait" in (case.query or {}):
                case.query["wait"] = 0
            authorization = {"Authorization": http.headers["Authorization"]}
            case.call_and_validate(headers=authorization, checks=checks)

        answers_as_documented()
    server.registry.verify()
