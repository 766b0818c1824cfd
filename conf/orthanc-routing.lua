-- Forward contrast-enhanced mammograms to cemnode as they arrive.
-- List this file under "LuaScripts" in Orthanc's configuration.
--
-- It cannot loop: only mammograms are forwarded, and none of the node's results is one.

local MODALITY = 'cemnode'
-- Add the terms that your site rules match in Image Type.
local CONTRAST_TERMS = {
  'POST_CONTRAST', 'SUBTRACTION', 'RECOMBINED', 'LOW_ENERGY', 'HIGH_ENERGY', 'IODINE', 'CESM', 'CEM',
}
local MAMMOGRAMS = {
  ['1.2.840.10008.5.1.4.1.1.1.2'] = true,
  ['1.2.840.10008.5.1.4.1.1.1.2.1'] = true,
}

function OnStoredInstance(instanceId, tags)
  if not MAMMOGRAMS[tags['SOPClassUID']] then
    return
  end
  local imageType = '\\' .. string.upper(tags['ImageType'] or ''):gsub(' ', '') .. '\\'
  for _, term in ipairs(CONTRAST_TERMS) do
    if string.find(imageType, '\\' .. term .. '\\', 1, true) then
      SendToModality(instanceId, MODALITY)
      return
    end
  end
end
