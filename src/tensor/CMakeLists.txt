target_sources(symcoll_internal PRIVATE
  collectives.c dlpack.c functional.c layout.c pack.c prerequisites.c ranges.c registry.c shape.c
  task.c tensor.c view.c wait.c)
