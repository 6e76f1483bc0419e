"""Lightning modules around the plain torch in ``redraft``. They work in any Trainer."""

from redraft.lightning_modules.backbone import BackboneModule
from redraft.lightning_modules.decoding import DecodingModule
from redraft.lightning_modules.planner import PlannerModule
from redraft.lightning_modules.step_planner import StepPlannerModule

__all__ = ["BackboneModule", "DecodingModule", "PlannerModule", "StepPlannerModule"]
