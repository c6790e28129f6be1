"""The Celery application that both sides use. A message carries only an attempt's token."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from builder.errors import UsageError

if TYPE_CHECKING:
    from celery import Celery

TASK = "builder.build"


def queue_for(target: str) -> Any:
    from kombu import Exchange, Queue

    name = f"builder.{target}"
    arguments = {"x-queue-type": "quorum", "x-delivery-limit": 5}
    return Queue(name, Exchange("builder", "topic"), name, queue_arguments=arguments)


def application(url: str, targets: Iterable[str]) -> Celery[Any]:
    try:
        from celery import Celery
    except ImportError:
        raise UsageError(
            "Remote workers need Celery, which is not installed.",
            "Install builder with its extra: pip install '.[celery]' in the checkout.",
        ) from None
    if not url.startswith(("amqp://", "amqps://", "pyamqp://")):
        raise UsageError(
            "BUILDER_BROKER_URL is not a RabbitMQ address.",
            "Write it like amqp://user:password@host/vhost.",
        )
    import ssl

    queues = [queue_for(target) for target in targets]
    app = Celery("builder", broker=url, set_as_current=False)
    app.conf.update(
        accept_content=["json"],
        task_serializer="json",
        task_ignore_result=True,
        task_acks_late=True,
        task_reject_on_worker_lost=True,
        task_queues=queues,
        task_default_queue=queues[0].name,
        task_publish_retry=False,
        worker_prefetch_multiplier=1,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        # Control queues are of no use here, and RabbitMQ 4.3 refuses Celery's kind.
        worker_enable_remote_control=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        broker_transport_options={"confirm_publish": True, "max_retries": 0},
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
    )
    if url.startswith("amqps://"):  # Celery's own default checks no certificate
        host = app.connection_for_write().hostname
        app.conf.broker_use_ssl = {"cert_reqs": ssl.CERT_REQUIRED, "server_hostname": host}
    return app
